"""Timing, and how figures are printed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

OODDETECT = [sys.executable, "-m", "ooddetect"]
LEAST_SECONDS = 0.3


class Run(NamedTuple):
    wall: float
    cpu: float  # with its workers
    peak_mib: float  # of its largest process
    own_mib: float  # the peak of the command's anonymous memory, which leaves out mapped files and workers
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


def mean_seconds(work: Callable[[], object], helpers: Sequence[Any] = ()) -> float:
    """The CPU time of a call, with that of some psutil processes. A quick one is repeated, and averaged."""

    def clock() -> float:
        return time.process_time() + sum(sum(helper.cpu_times()[:2]) for helper in helpers)

    start, calls = clock(), 0
    while not calls or clock() - start < LEAST_SECONDS:
        for _ in range(calls or 1):  # Reading the clock costs time too.
            work()
        calls += calls or 1
    return (clock() - start) / calls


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


# The system keeps no peak of anonymous memory, so it is sampled.
_MEASURE = r"""
import re, resource, subprocess, sys, threading, time
start, process, own = time.perf_counter(), subprocess.Popen(sys.argv[1:]), [0]
def sample():
    try:
        while found := re.search(r"RssAnon:\s+(\d+)", open(f"/proc/{process.pid}/status").read()):
            own[0] = max(own[0], int(found[1]))
            time.sleep(0.02)
    except OSError:
        pass
threading.Thread(target=sample, daemon=True).start()
if process.wait():
    sys.exit(process.returncode)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\n{wall} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1024} {own[0] / 1024}")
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


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    return f"{value:.3g} {unit}" if value < 999 else f"{value:,.0f} {unit}"


def against(ours: float, theirs: float, peer: str) -> str:
    return f"{ours * 1e3:8.3f} ms   {peer} {theirs * 1e3:.3f} ms   {theirs / ours:.1f}×"
