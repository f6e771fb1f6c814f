#!/usr/bin/env python3
"""Times whole processes: run.py BINARY SCRATCH_FOLDER [BENCHMARK ...].

Peers alternate with `pipelines` in the same run, results are checked, and each figure is a median.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import chart
import cluster
import first_runs
import later_runs
import rivals
import scale
import streams
from measure import Bench

ALL: list[Callable[[Bench], None]] = [
    first_runs.orders,
    first_runs.tpch,
    first_runs.cdc,
    first_runs.wide,
    later_runs.later_days,
    later_runs.change_sizes,
    later_runs.upsert,
    later_runs.small_runs,
    rivals.rust,
    rivals.spark,
    cluster.executors,
    scale.more_datasets,
    scale.more_files,
    scale.more_rows,
    # Last, since the broker's memory would count in the peak of each later process.
    streams.kafka_throughput,
    streams.kafka_delay,
]
BENCHMARKS = {function.__name__: function for function in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("benchmarks", nargs="*", default=list(BENCHMARKS), help=", ".join(BENCHMARKS))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=10, help="of the continuous run")
    parser.add_argument("--chart", type=Path, help="the SVG file to draw the races with DuckDB in")
    args = parser.parse_args()
    bench = Bench(str(args.binary.resolve()), args.scratch.resolve(), args.rows, args.rounds, args.minutes)
    for chosen in args.benchmarks:
        BENCHMARKS[chosen](bench)
    if args.chart:
        chart.draw(bench.races, args.chart)
