"""The profile file: a fixed header, a JSON manifest, then raw little-endian arrays that are memory-mapped."""

import hashlib
import json
import mmap
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ooddetect import records
from ooddetect.atomic import atomic_write
from ooddetect.errors import PluginError, ProfileError

MAGIC = b"OODPROF\n"
FORMAT_VERSION = 1
HEADER = struct.Struct("<8sQQ32s")  # magic, format version, the manifest's length, its SHA-256
ALIGNMENT = 64
CHECKSUM_WORDS = 1024


class Packed:
    """A tree of dicts, JSON values and arrays, split into what the file holds."""

    def __init__(self, tree: Mapping[str, Any]) -> None:
        self._blocks: dict[int, tuple[np.ndarray, int]] = {}
        self._entries: list[dict[str, Any]] = []
        self._size = 0
        values = self._extract(records.as_dicts(tree), [])
        try:
            self.manifest = json.dumps(
                {"values": values, "arrays": self._entries, "bytes": self._size}, default=np.generic.item
            ).encode()
        except TypeError as error:
            raise PluginError(
                f"A detector's state may hold only dicts, arrays and JSON values: {error}"
            ) from error
        self.digest = hashlib.sha256(self.manifest).hexdigest()

    def write(self, path: Path) -> None:
        header = HEADER.pack(MAGIC, FORMAT_VERSION, len(self.manifest), bytes.fromhex(self.digest))
        try:
            with atomic_write(path) as file:
                for block in [header + self.manifest, *(block for block, _ in self._blocks.values())]:
                    file.write(block)
                    file.write(bytes(-len(block) % ALIGNMENT))
        except OSError as error:
            raise ProfileError(
                f"Can't write the profile {path}: {error.strerror}. Choose another place."
            ) from error

    def _extract(self, value: Any, path: list[str]) -> Any:
        if isinstance(value, Mapping):
            return {key: self._extract(item, [*path, key]) for key, item in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        is_text = value.dtype.kind in "OU"
        stored = np.frombuffer(json.dumps(value.ravel().tolist()).encode(), np.uint8) if is_text else value
        stored = np.ascontiguousarray(stored, stored.dtype.newbyteorder("<"))
        block = stored.reshape(-1).view(np.uint8)
        kind, checksum = "text" if is_text else stored.dtype.str, _checksum(block)
        place = {"start": self._place(block, checksum), "bytes": len(block), "checksum": checksum}
        self._entries.append({"path": path, "type": kind, "shape": value.shape} | place)
        return None

    def _place(self, block: np.ndarray, checksum: int) -> int:
        """Return where a block starts. Equal ones, as several detectors keep, are stored once."""
        for start, (earlier, earlier_checksum) in self._blocks.items():
            if checksum == earlier_checksum and np.array_equal(block, earlier):
                return start
        if not len(block):
            return 0
        self._blocks[self._size] = block, checksum
        self._size += _padded(len(block))
        return self._size - _padded(len(block))


def read(path: Path, verify: bool = True) -> tuple[dict[str, Any], str]:
    """Return the tree in a file, and its digest."""

    def damaged(cause: str) -> ProfileError:
        return ProfileError(
            f"The profile {path} is damaged: {cause}. Copy it again, or rerun `ooddetect fit`."
        )

    try:
        with path.open("rb") as file:
            header = file.read(HEADER.size)
            if len(header) < HEADER.size or not header.startswith(MAGIC):
                raise ProfileError(
                    f"{path} is not a profile, or its start is damaged. Make one with `ooddetect fit`."
                )
            # Copy-on-write pages are shared between workers, and spare numba a second, read-only, compilation.
            data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    except OSError as error:
        raise ProfileError(f"Can't open the profile {path}: {error.strerror}. Check the path.") from error

    _, version, length, digest = HEADER.unpack(header)
    if version != FORMAT_VERSION:
        raise ProfileError(
            f"The profile {path} has format {version}, and this release reads format {FORMAT_VERSION}. "
            "It is damaged or from a later release: upgrade ooddetect, or rerun `ooddetect fit`."
        )
    text = data[HEADER.size : HEADER.size + min(length, len(data))]
    if hashlib.sha256(text.data).digest() != digest:
        raise damaged("its table of contents fails its checksum")
    manifest, body = json.loads(text.tobytes()), data[_padded(HEADER.size + length) :]
    if len(body) != manifest["bytes"]:
        raise damaged(f"it holds {len(body):,} bytes of data where {manifest['bytes']:,} belong")
    for entry in manifest["arrays"]:
        block = body[entry["start"] : entry["start"] + entry["bytes"]]
        if verify and _checksum(block) != entry["checksum"]:
            raise damaged(f"{'.'.join(entry['path'])} fails its checksum")
        parent = manifest["values"]
        for key in entry["path"][:-1]:
            parent = parent[key]
        flat = (
            np.array(json.loads(block.tobytes()), object)
            if entry["type"] == "text"
            else block.view(entry["type"])
        )
        parent[entry["path"][-1]] = flat.reshape(entry["shape"])
    return manifest["values"], digest.hex()


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT


def _checksum(block: np.ndarray) -> int:
    """CRC-32 over weighted sums of 8 KiB each: at the speed of memory, so that gigabytes open at once."""
    whole = len(block) - len(block) % (8 * CHECKSUM_WORDS)
    weights = np.arange(1, 2 * CHECKSUM_WORDS, 2, dtype=np.uint64)
    sums = np.einsum("ij,j->i", block[:whole].view("<u8").reshape(-1, CHECKSUM_WORDS), weights)
    return zlib.crc32(block[whole:].data, zlib.crc32(sums.astype("<u8").data))
