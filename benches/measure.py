"""Times whole processes, and lays out the projects that they run."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

HERE = Path(__file__).resolve().parent


@dataclass
class Timing:
    seconds: float
    peak_gb: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_gb:.2f} GB"


def median(timings: list[Timing]) -> Timing:
    return Timing(statistics.median(one.seconds for one in timings), max(one.peak_gb for one in timings))


def timed(command: list[str], folder: Path) -> Timing:
    os.sync()  # So that no process waits for what the one before it wrote.
    with (folder / "last.log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed:\n{(folder / 'last.log').read_text()}")
    return Timing(seconds, usage.ru_maxrss * 1024 / 1e9)


def _execute(sql: str, database: str, folder: Path) -> list[tuple[object, ...]]:
    os.chdir(folder)
    with duckdb.connect(database) as db:
        return db.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; {sql}").fetchall()


def duck(sql: str, database: str = ":memory:", folder: Path = HERE) -> list[tuple[object, ...]]:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_execute, sql, database, folder).result()


def peer(folder: Path, *arguments: str) -> Timing:
    return timed([sys.executable, str(HERE / "duckdb_peer.py"), *arguments], folder)


def release_build(binary: str) -> str:
    build = ["cargo", "build", "--release", "--workspace", "--bin", binary, "--message-format=json"]
    messages = subprocess.run(build, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return str(next(path for line in messages if (path := json.loads(line).get("executable"))))


@dataclass
class Bench:
    binary: str
    scratch: Path
    rows: int
    rounds: int
    minutes: int
    # Our seconds and DuckDB's, for the chart.
    races: dict[str, tuple[float, float]] = field(default_factory=dict)

    def project(self, name: str, sql: str = "") -> Path:
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "transformations").mkdir(parents=True)
        (folder / "pipeline.yml").write_text(f"name: {name}\n")
        (folder / "transformations/pipeline.sql").write_text(sql)
        return folder

    def input_of(self, workload: str, rows: int) -> Path:
        data, source = self.scratch / f"{workload}-{rows}", HERE / workload
        if not data.exists():
            unfinished = self.scratch / "generating"
            shutil.rmtree(unfinished, ignore_errors=True)
            (unfinished / "landing").mkdir(parents=True)
            if (source / "generate.sql").exists():
                duck((source / "generate.sql").read_text().replace("$rows", str(rows)), folder=unfinished)
            else:
                script = source / f"generate_{workload}.py"
                subprocess.run([sys.executable, script, unfinished, "--rows", str(rows)], check=True)
            unfinished.rename(data)
        return data

    def workload(self, workload: str, name: str = "", rows: int = 0) -> Path:
        """A fresh project of one of the folders beside this file, with its input."""
        folder = self.project(name or workload)
        shutil.copytree(self.input_of(workload, rows or self.rows), folder, copy_function=os.link, dirs_exist_ok=True)
        for part in ["transformations", "peers"]:
            if (HERE / workload / part).exists():
                shutil.copytree(HERE / workload / part, folder / part, dirs_exist_ok=True)
        return folder

    def run(self, folder: Path, *flags: str) -> Timing:
        return timed([self.binary, "run", *flags], folder)

    def run_afresh(self, folder: Path, *flags: str) -> Timing:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        return self.run(folder, *flags)

    def query(self, folder: Path, sql: str) -> list[object]:
        out = subprocess.run(
            [self.binary, "query", sql, "--format", "json"], cwd=folder, check=True, capture_output=True
        )
        return list(json.loads(out.stdout).values())
