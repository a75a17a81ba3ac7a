"""Timing, and how figures are printed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from threadpoolctl import threadpool_limits

OODDETECT = [sys.executable, "-m", "ooddetect"]


class Run(NamedTuple):
    wall: float
    cpu: float  # with its workers
    peak_mib: float  # of its largest process
    output: str


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time of some calls, on one core."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
    return min(times)


def run(*command: object, repeats: int = 1, env: dict[str, str] | None = None) -> Run:
    """The fastest of some runs of a whole process."""
    runs = []
    for _ in range(repeats):
        # A child starts with its parent's peak memory on record, so a small process goes in between.
        measured = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(measured, capture_output=True, text=True, env=os.environ | (env or {}))
        if done.returncode:
            sys.exit(f"{' '.join(measured[4:])} failed:\n{done.stderr}")
        output, _, figures = done.stdout.rstrip().rpartition("\n")
        runs.append(Run(*map(float, figures.split()), output + done.stderr))
    return min(runs)


_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{time.perf_counter() - start} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1024}")
"""


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this process, and those that it starts, on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def show(label: str, figure: str) -> None:
    print(f"{label:<62}{figure}", flush=True)


def against(ours: float, theirs: float, peer: str) -> str:
    return f"{ours * 1e3:8.3f} ms   {peer} {theirs * 1e3:.3f} ms   {theirs / ours:.1f}×"
