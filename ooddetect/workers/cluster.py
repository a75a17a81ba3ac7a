"""Running chunks on a Dask cluster.

Dask runs a lost worker's chunks again. Each of its workers keeps a supervised pool of its own, so that a
structure that crashes or hangs costs its row only, just as it does on one machine.
"""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Generic, Self, TypeVar

import distributed

from ooddetect.batch import StructureBatch
from ooddetect.errors import WorkerError
from ooddetect.plugins import FILES_VARIABLE
from ooddetect.workers.calls import in_order
from ooddetect.workers.pool import WorkerPool, chunks_of

T = TypeVar("T")
CONNECT_SECONDS = 10
CHUNKS_PER_THREAD = 4
MAX_OPEN_POOLS = 4  # on one Dask worker; a client that was killed can't close its own

log = logging.getLogger(__name__)
_pools: dict[str, WorkerPool[Any]] = {}
_lock = threading.Lock()


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WorkerError(
                f"Can't reach a Dask scheduler at {address}: {error}. Check the address."
            ) from error
        self._threads, self._counted_at = 0, -1.0
        if not self.client.nthreads():
            log.warning("The scheduler at %s has no workers yet. Waiting for some.", address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def pool(self, start: Callable[[], Callable[..., T]]) -> "ClusterPool[T]":
        return ClusterPool(self, partial(_with_plugins, os.environ.get(FILES_VARIABLE, ""), start))

    def run_jobs(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        try:
            # As a partial, a job's arguments stay whole. Dask would look inside tuples for tasks of its own.
            yield from in_order(
                (self.client.submit(partial(function, *job), pure=False) for job in jobs), self._window
            )
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise WorkerError(
                f"The Dask cluster lost the work: {error}. Check its logs, and run again."
            ) from error

    def _window(self) -> int:
        if time.monotonic() - self._counted_at > 1:  # Workers join and leave.
            self._threads, self._counted_at = sum(self.client.nthreads().values()), time.monotonic()
        return CHUNKS_PER_THREAD * max(self._threads, 2)


class ClusterPool(Generic[T]):
    def __init__(self, cluster: Cluster, start: Callable[[], Callable[..., T]]) -> None:
        self._cluster, self._start, self._name = cluster, start, uuid.uuid4().hex

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._cluster.client.run(_close, self._name, on_error="ignore")

    def map(self, batches: Iterable[StructureBatch], *args: Any) -> Iterator[T]:
        jobs = ((self._name, self._start, chunk, args) for chunk in chunks_of(batches))
        for parts in self._cluster.run_jobs(_run_chunk, jobs):
            yield from parts


def _with_plugins(files: str, start: Callable[[], T]) -> T:
    os.environ[FILES_VARIABLE] = files
    return start()


def _run_chunk(
    name: str, start: Callable[[], Callable[..., T]], chunk: StructureBatch, args: tuple[Any, ...]
) -> list[T]:
    with _lock:
        if name not in _pools:
            _pools[name] = WorkerPool(start, distributed.get_worker().state.nthreads)
        pool = _pools[name] = _pools.pop(name)  # now the most recently used
        if len(_pools) > MAX_OPEN_POOLS:
            _pools.pop(next(iter(_pools))).close()
    return pool.submit(chunk, *args).result()


def _close(name: str) -> None:
    with _lock:
        if name in _pools:
            _pools.pop(name).close()
