"""Where chunks of work run: in this process, in its workers, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from ooddetect.errors import SettingsError
from ooddetect.workers.calls import in_order
from ooddetect.workers.pool import InlinePool, WorkerPool, all_cores

if TYPE_CHECKING:
    from ooddetect.workers.cluster import Cluster, ClusterPool

T = TypeVar("T")
STRUCTURES_PER_WORKER = 5_000  # Starting a worker takes about as long as scoring this many.

_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


@contextmanager
def scheduler(address: str) -> Iterator[None]:
    """Within this block, `fit`, `score`, `leakage` and `dedup` run their chunks on a Dask cluster."""
    try:
        from ooddetect.workers.cluster import Cluster
    except ImportError as error:
        raise SettingsError("A scheduler needs Dask. Install ooddetect with its `dask` extra.") from error

    with Cluster(address) as cluster:
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


def on_cluster() -> bool:
    return _cluster.get() is not None


def pool_size(workers: int | None, structures: int) -> int | None:
    """Return how many workers a call from Python starts, or None to stay in the caller's process."""
    if workers is not None and workers < 1:
        raise SettingsError(f"The number of workers is {workers}. Ask for at least 1.")
    size = workers or min(all_cores(), structures // STRUCTURES_PER_WORKER)
    return size if size > 1 else None


def open_pool(
    start: Callable[[], Callable[..., T]], workers: int | None
) -> "InlinePool[T] | WorkerPool[T] | ClusterPool[T]":
    if cluster := _cluster.get():
        return cluster.pool(start)
    return WorkerPool(start, workers) if workers else InlinePool(start)


def run_jobs(function: Callable[..., T], jobs: Iterable[tuple[Any, ...]], threads: int) -> Iterator[T]:
    """Yield the results, in order, of a function that releases the GIL."""
    if cluster := _cluster.get():
        yield from cluster.run_jobs(function, jobs)
    elif threads == 1:
        yield from (function(*job) for job in jobs)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from in_order((pool.submit(function, *job) for job in jobs), lambda: 2 * threads)
