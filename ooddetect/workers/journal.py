"""Finished chunks on disk, so that an interrupted run carries on where it stopped.

A run asks for its chunks in the same order every time. Each record names its chunk by a hash of the job and
the input, and the journal is trusted up to the first record that differs or is cut short.
"""

import glob
import hashlib
import logging
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np

from ooddetect import __version__, packing
from ooddetect.batch import StructureBatch
from ooddetect.errors import InputError, SettingsError
from ooddetect.workers.pool import chunks_of

Item = TypeVar("Item")
T = TypeVar("T")
RECORD = struct.Struct("<32sQI")  # the chunk's hash, the result's length, its CRC-32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Codec(Generic[T]):
    encode: Callable[[T], bytes]
    decode: Callable[[bytes, Any], T]  # also given the item that it is the result of
    rows: Callable[[T], int] | None = None  # for results that may come in several parts


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._replaying, self.replayed = file, True, 0

    def replay(self, key: bytes) -> bytes | None:
        if not self._replaying:
            return None
        start, header = self._file.tell(), self._file.read(RECORD.size)
        if len(header) == RECORD.size and header.startswith(key):
            _, length, checksum = RECORD.unpack(header)
            if (
                zlib.crc32(payload := self._file.read(min(length, 1 << 31))) == checksum
                and len(payload) == length
            ):
                if not self.replayed:
                    log.warning("Resuming an interrupted run from its finished chunks.")
                self.replayed += 1
                return payload
        self._replaying = False
        self._file.truncate(start)
        return None

    def record(self, key: bytes, payload: bytes) -> None:
        self._file.write(RECORD.pack(key, len(payload), zlib.crc32(payload)) + payload)
        self._file.flush()


_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def resumable(output: Path) -> Iterator[None]:
    """Keep a hidden journal beside `output`, until the block finishes or finds its input wrong."""
    path = output.with_name(f".{output.name}.resume")
    with path.open("a+b") as file:
        if file.tell():  # A run that was killed outright has also left its unfinished output.
            for partial in output.parent.glob(f".{glob.escape(output.name)}.*.partial"):
                partial.unlink(missing_ok=True)
        file.seek(0)
        token = _journal.set(journal := Journal(file))
        try:
            yield
            path.unlink(missing_ok=True)
        except (InputError, SettingsError):
            if not journal.replayed:
                path.unlink(missing_ok=True)
            raise
        finally:
            _journal.reset(token)
            if not file.seek(0, 2):
                path.unlink(missing_ok=True)


def resumed(
    job: str, items: Iterable[Item], run: Callable[[Iterable[Item]], Iterator[T]], codec: Codec[T]
) -> Iterator[T]:
    """Yield what `run(items)` does, taking from the journal as much as it has, and adding the rest."""
    journal = _journal.get()
    if journal is None:
        yield from run(items)
        return
    keyed = ((item, _key(job, item)) for item in items)
    for item, key in keyed:
        if (payload := journal.replay(key)) is None:
            break
        yield from (codec.decode(part.tobytes(), item) for part in packing.from_bytes(payload).values())
    else:
        return

    waiting: deque[tuple[Any, bytes]] = deque()

    def remaining() -> Iterator[Item]:
        for pair in chain([(item, key)], keyed):
            waiting.append(pair)
            yield pair[0]

    parts: list[T] = []
    for result in run(remaining()):
        parts.append(result)
        if codec.rows is None or sum(map(codec.rows, parts)) == len(waiting[0][0]):
            encoded = {
                str(rank): np.frombuffer(codec.encode(part), np.uint8) for rank, part in enumerate(parts)
            }
            journal.record(waiting.popleft()[1], packing.to_bytes(encoded))
            parts = []
        yield result


def resumed_chunks(
    job: str,
    batches: Iterable[StructureBatch],
    run: Callable[[Iterable[StructureBatch]], Iterator[T]],
    codec: Codec[T],
) -> Iterator[T]:
    return resumed(job, chunks_of(batches), run, codec)


def _key(job: str, item: Any) -> bytes:
    if isinstance(item, StructureBatch):
        tree = {name: getattr(item, name) for name in item.__dataclass_fields__}
    else:
        tree = {str(rank): argument for rank, argument in enumerate(item)}
    return hashlib.sha256(f"{__version__} {job} {packing.Packed(tree).digest}".encode()).digest()
