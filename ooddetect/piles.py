"""Arrays, records and batches that grow part by part and, within `spilling`, move to disk once large."""

import errno
import io
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from ooddetect.batch import StructureBatch, unstated
from ooddetect.errors import ProfileError

T = TypeVar("T")
SPILL_BYTES = 4 << 20  # of one array
PART_ROWS = 4096
PART_SITES = 100_000
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_new_file: ContextVar[Callable[[], IO[bytes]] | None] = ContextVar("new_file", default=None)


@contextmanager
def spilling(folder: Path | None = None) -> Iterator[None]:
    """Keep large piles in this folder, or the temporary one. Their files have no names, so none is left."""
    files = ExitStack()
    token = _new_file.set(lambda: files.enter_context(tempfile.TemporaryFile(dir=folder)))  # noqa: SIM115
    try:
        with files:
            yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        place, way = (
            (folder.absolute(), "save the profile") if folder else (tempfile.gettempdir(), "point TMPDIR")
        )
        raise ProfileError(
            f"Can't keep the training set in {place}: {error.strerror}. Free about 10 kB there for each "
            f"structure, more for large cells, or {way} elsewhere."
        ) from error
    finally:
        _new_file.reset(token)


class ArrayPile:
    """Gives what `np.concatenate` would. Python objects stay in memory."""

    def __init__(self, first: np.ndarray) -> None:
        self._start(first)

    def _start(self, first: np.ndarray) -> None:
        self._none, self._length = np.empty((0, *first.shape[1:]), first.dtype), 0
        self._objects = [self._none]
        self._sink: IO[bytes] = io.BytesIO()
        self._append(first)

    def add(self, part: np.ndarray) -> None:
        if (kind := np.concatenate([self._none, part[:0]]).dtype) != self._none.dtype:
            self._start(self.whole().astype(kind))
        self._append(part.astype(kind, copy=False))

    def whole(self) -> np.ndarray:
        """Return all parts as one array. Nothing may be added afterwards."""
        shape = (self._length, *self._none.shape[1:])
        if self._none.dtype.hasobject:
            return np.concatenate(self._objects)
        if isinstance(self._sink, io.BytesIO):
            return np.frombuffer(self._sink.getbuffer(), self._none.dtype).reshape(shape)
        with self._sink as file:
            # Copy-on-write spares numba a read-only compilation.
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.frombuffer(mapped, self._none.dtype).reshape(shape)

    def _append(self, part: np.ndarray) -> None:
        self._length += len(part)
        if part.dtype.hasobject:
            self._objects.append(part)
            return
        new_file, held = _new_file.get(), self._sink
        if new_file and isinstance(held, io.BytesIO) and held.tell() + part.nbytes > SPILL_BYTES:
            self._sink = new_file()
            self._sink.write(held.getbuffer())
        self._sink.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        self._sink.flush()


class OffsetsPile(ArrayPile):
    """Gives the offsets of ragged arrays laid end to end."""

    def __init__(self, first: np.ndarray) -> None:
        super().__init__(np.zeros(1, np.int64))
        self._end = 0
        self.add(first)

    def add(self, part: np.ndarray) -> None:
        for start in range(1, len(part), PART_SITES):
            self._append(part[start : start + PART_SITES].astype(np.int64) + self._end - int(part[0]))
        self._end += int(part[-1] - part[0])


class RecordPile:
    """Gives what `records.concatenate` would."""

    def __init__(self, first: Any) -> None:
        self._type = type(first)
        self._fields = [pile_of(field, name) for name, field in first._asdict().items()]

    def add(self, part: Any) -> None:
        for pile, field in zip(self._fields, part, strict=True):
            pile.add(field)

    def whole(self) -> Any:
        return self._type(*(pile.whole() for pile in self._fields))


class BatchPile:
    """Gives what `StructureBatch.concatenate` would."""

    def __init__(self, first: StructureBatch) -> None:
        self.length, self._none = len(first), first[:0]
        names = [field.name for field in fields(first) if field.name != "columns"]
        self._fields = {name: pile_of(getattr(first, name), name) for name in names}
        self._columns = {name: ArrayPile(column) for name, column in first.columns.items()}

    def add(self, batch: StructureBatch) -> None:
        for part in map(self.with_all_columns, batch.chunks(PART_ROWS, PART_SITES)):
            for name, pile in self._fields.items():
                pile.add(getattr(part, name))
            for name, column in part.columns.items():
                if name not in self._columns:
                    self._columns[name] = ArrayPile(unstated(column, self.length))
                self._columns[name].add(column)
            self.length, self._none = self.length + len(part), part[:0]

    def with_all_columns(self, batch: StructureBatch) -> StructureBatch:
        """Return the batch with every column that the pile has so far."""
        return StructureBatch.concatenate([self._none, batch])

    def whole(self) -> StructureBatch:
        columns = {name: pile.whole() for name, pile in self._columns.items()}
        arrays: dict[str, Any] = {name: pile.whole() for name, pile in self._fields.items()}
        return StructureBatch(**arrays, columns=columns)


Pile = ArrayPile | RecordPile | BatchPile


def pile_of(first: Any, name: str = "") -> Pile:
    if isinstance(first, StructureBatch):
        return BatchPile(first)
    if hasattr(first, "_fields"):
        return RecordPile(first)
    return OffsetsPile(first) if name.endswith("offsets") else ArrayPile(first)


def piled(parts: Iterable[T]) -> T:
    """Join at least one array, record or batch, holding one part at a time."""
    remaining: Iterator[Any] = iter(parts)
    pile = pile_of(next(remaining))
    for part in remaining:
        pile.add(part)
    whole: Any = pile.whole()
    return whole


def by_parts(work: Callable[[np.ndarray], T], rows: np.ndarray) -> T:
    """Return `work(rows)`, for work that treats each row by itself."""
    if len(rows) <= PART_ROWS:
        return work(rows)
    return piled(work(rows[start : start + PART_ROWS]) for start in range(0, len(rows), PART_ROWS))
