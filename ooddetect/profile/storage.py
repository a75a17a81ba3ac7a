"""The profile file: written atomically, checked for damage, and memory-mapped."""

import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ooddetect.atomic import atomic_write
from ooddetect.errors import PluginError, ProfileError
from ooddetect.packing import DamageError, Packed, Unpacked

SCORING_SECTIONS = ("about", "training", "detectors")
# Only an update reads the training features. In a larger file than this, they are checked then.
ALWAYS_CHECKED_BYTES = 1 << 30


def pack(tree: Mapping[str, Any]) -> Packed:
    try:
        return Packed(tree)
    except TypeError as error:
        raise PluginError(
            f"A detector's state may hold only dicts, arrays and JSON values: {error}."
        ) from error


def write(packed: Packed, path: Path) -> None:
    try:
        with atomic_write(path) as file:
            file.writelines(packed.pieces())
    except OSError as error:
        raise ProfileError(
            f"Can't write the profile {path}: {error.strerror}. Choose another place."
        ) from error


class ProfileFile:
    def __init__(self, path: Path, verify: bool = True) -> None:
        self.path = path
        with self._naming_faults(), path.open("rb") as file:
            self._status = os.fstat(file.fileno())
            # Copy-on-write pages are shared by workers, and spare numba a read-only compilation.
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if self._status.st_size else b""
            self._content = Unpacked(np.frombuffer(data, np.uint8))
            if verify:
                self._content.verify(*SCORING_SECTIONS)
                if len(data) <= ALWAYS_CHECKED_BYTES:
                    self._content.verify("features")
        self.digest = self._content.digest

    def section(self, name: str) -> Any:
        if name not in SCORING_SECTIONS:
            with self._naming_faults():
                self._content.verify(name)
        return self._content.section(name)

    def is_in_place(self) -> bool:
        """Whether its path still leads to the file that was opened."""
        return self.path.exists() and os.path.samestat(self.path.stat(), self._status)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ProfileError(
                f"Can't open the profile {self.path}: {error.strerror}. Check the path."
            ) from error
        except DamageError as error:
            raise ProfileError(
                f"{self.path} is damaged, or is not a profile: {error}. "
                "Copy it again, or make one with `ooddetect fit`."
            ) from error
