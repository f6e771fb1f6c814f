"""Orders on executors of one core each, beside local runs. The scheduler and the run share those cores."""

import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from first_runs import check_tables
from measure import Bench, Timing, median, peer, timed

# Each executor has its own umask, so a file's mode tells who wrote it.
UMASKS = [0o027, 0o077]


def on_core(index: int) -> list[str]:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index])]


@contextmanager
def serving(bench: Bench, executors: int) -> Iterator[str]:
    processes: list[subprocess.Popen[str]] = []

    def start(command: list[str], umask: int = -1) -> str:
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, umask=umask))
        return next(iter(processes[-1].stderr or [])).split()[-1]

    try:
        url = start([bench.binary, "cluster", "scheduler", "--bind", "127.0.0.1:0"])
        for index in range(executors):
            start([*on_core(index), bench.binary, "cluster", "executor", "--scheduler", url], UMASKS[index])
        yield url
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def remote_run(bench: Bench, folder: Path, executors: int) -> tuple[Timing, str]:
    """With what the run itself used, and how many data files each executor wrote."""
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    with serving(bench, executors) as url:
        os.sync()
        start = time.perf_counter()
        run = subprocess.Popen([bench.binary, "run", "--remote", url], cwd=folder, stderr=subprocess.DEVNULL)
        os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - start
        bytes_read = int(Path(f"/proc/{run.pid}/io").read_text().split()[1])
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    modes = Counter(file.stat().st_mode & 0o777 for file in folder.glob("warehouse/**/*.parquet"))
    files = [modes[0o666 & ~umask] for umask in UMASKS[:executors]]
    assert all(files) and sum(files) == modes.total()
    used = f"{bytes_read / 1e6:.2f} MB of files and used {usage.ru_utime + usage.ru_stime:.2f} s of processor time"
    return Timing(seconds, usage.ru_maxrss * 1024 / 1e9), f"files by executor {files}; the run read {used}"


def executors(bench: Bench) -> None:
    folder = bench.workload("orders")
    peer(folder, "parquet")
    timings: dict[str, list[Timing]] = {}
    for _ in range(bench.rounds):
        for count in (1, 2):
            timing, notes = remote_run(bench, folder, count)
            check_tables(folder)
            timings.setdefault(f"{count} executors", []).append(timing)
            print(f"  {notes}")
        shutil.rmtree(folder / "warehouse")
        timings.setdefault("local, on one core", []).append(timed([*on_core(0), bench.binary, "run"], folder))
        timings.setdefault("local", []).append(bench.run_afresh(folder))
    for label, rounds in timings.items():
        print(f"orders, {label}: {median(rounds)}")
