"""Scoring in workers. The process that only hands out the work imports this, and no kernels."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ooddetect.batch import StructureBatch
from ooddetect.errors import ProfileError
from ooddetect.profile.storage import ProfileFile
from ooddetect.workers.execution import open_pool
from ooddetect.workers.journal import Codec, resumed_chunks

if TYPE_CHECKING:
    import pyarrow as pa

    from ooddetect.profile.settings import Selection


def start_scoring(path: str | Path, digest: str, detectors: "Selection | None" = None) -> Callable[..., Any]:
    """Return the task, `Profile.run`. The caller has opened the file, and so has checked it for damage."""
    from ooddetect.features.warm_up import warm_up
    from ooddetect.profile.profile import Profile

    file = ProfileFile(Path(path), verify=False)
    if file.digest != digest:
        raise ProfileError(f"The profile {path} was replaced while it was in use. Run again.")
    warm_up()
    return Profile.open(file, detectors).run


class ScoringPool:
    """Supervised workers, here or on the cluster, that hold some or all of a profile's detectors."""

    def __init__(self, file: ProfileFile, detectors: "Selection | None", workers: int) -> None:
        self._job = (file.digest, detectors)
        self._pool = open_pool(partial(start_scoring, file.path.absolute(), file.digest, detectors), workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._pool.__exit__(*exception)

    def map(
        self, batches: Iterable[StructureBatch], detectors: tuple[str, ...] | None = None
    ) -> Iterator["pa.Table"]:
        job, codec = repr((self._job, detectors)), Codec(_table_bytes, _table_from, len)
        return resumed_chunks(job, batches, lambda chunks: self._pool.map(chunks, detectors), codec)

    def explain(self, batch: StructureBatch) -> list[dict[str, Any]]:
        return [explanation for part in self._pool.map([batch], None, True) for explanation in part]


def _table_bytes(table: "pa.Table") -> bytes:
    import pyarrow as pa

    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


def _table_from(data: bytes, _: StructureBatch) -> "pa.Table":
    import pyarrow as pa

    return pa.ipc.open_stream(data).read_all()
