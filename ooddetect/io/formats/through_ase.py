"""The formats that ASE reads. Only those listed are offered: others unpickle, connect or have no cell."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ooddetect.errors import InputError
from ooddetect.io.entry import Entry, NoStructuresError, attempt
from ooddetect.io.formats.espresso import with_explicit_cell
from ooddetect.io.formats.text import text_of
from ooddetect.io.objects import entry_from_object
from ooddetect.io.options import Reader, ReadOptions

_HEAD_BYTES = 1 << 16
_PATTERNS = {
    "traj": ("*.traj",),
    "vasp-out": ("outcar*",),
    "espresso-out": ("*.pwo",),
    "aims": ("geometry.in", "geometry.in.next_step"),
    "castep-cell": ("*.cell",),
    "castep-castep": ("*.castep",),
    "castep-geom": ("*.geom",),
    "cfg": (),
    "abinit-in": ("*.abi",),
    "abinit-out": ("*.abo",),
    "aims-output": ("aims.out",),
    "cp2k-restart": (),
    "crystal": ("*.f34", "fort.34"),
    "dlp4": (),
    "dlp-history": (),
    "gen": ("*.gen",),
    "gpaw-out": (),
    "magres": ("*.magres",),
    "siesta-xv": ("*.xv",),
    "struct_out": ("*.struct_out",),
    "xsd": ("*.xsd",),
    "xsf": ("*.xsf",),
}


def read_with_ase(format: str, data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    import ase.io

    with _alone_on_disk(data, format) as path:
        for atoms in ase.io.iread(path, ":", format, parallel=False, do_not_split_by_at_sign=True):
            yield attempt(entry_from_object, atoms)


def read_database(kind: str, data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    """Read the rows of an ASE database of the kind "db" or "json", with their keys."""
    import ase.db

    if kind == "db" and data.read(16) != b"SQLite format 3\0":
        raise NoStructuresError("it is not an ASE database. Check that it is the right file.")
    with _alone_on_disk(data, kind) as path:
        for row in ase.db.connect(path, use_lock_file=False, serial=True).select(include_data=False):
            entry = attempt(entry_from_object, row.toatoms())
            entry.columns |= row.key_value_pairs
            yield entry


@contextmanager
def _alone_on_disk(data: BinaryIO, suffix: str) -> Iterator[str]:
    """Many of ASE's readers need a path, and some look at the files beside it."""
    with TemporaryDirectory(prefix="ooddetect-") as folder:
        path = Path(folder, f"input.{suffix}")
        data.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(data, file)
        yield str(path)


def _read_espresso(data: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    with text_of(data) as text:
        explicit = with_explicit_cell(text.read())
    return read_with_ase("espresso-in", BytesIO(explicit.encode("ascii", "replace")), options)


def _read_res(data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    """Read AIRSS results, which may be many to a file."""
    with text_of(data) as text:
        results = re.split(r"(?m)^(?=TITL)", text.read())[1:]
    return (attempt(_airss_result, result) for result in results)


def _airss_result(text: str) -> Entry:
    from ase.io.res import Res

    if not re.search(r"(?m)^END", text):
        raise InputError("it has no END line, so it is truncated. Copy or write it again.")
    if re.search(r"(?m)^(SYMM|FVAR|LATT\s+(?!\s|-1\b))", text):  # ASE would ignore the symmetry.
        raise InputError("it is a SHELX refinement with symmetry or free variables. Give its CIF instead.")
    result = Res.from_string(text)
    entry = entry_from_object(result.atoms)
    entry.columns = {"id": result.name, "pressure_gpa": result.pressure, "energy": result.energy}
    return entry


def _read_car(data: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    if not any(line.strip() == b"end" for line in data):  # ASE would return the atoms before a cut.
        raise InputError("it has no 'end' line, so it is truncated. Copy or write it again.")
    return read_with_ase("dmol-car", data, options)


def _read_lammps(format: str, marker: bytes, data: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    if not re.search(marker, data.read(_HEAD_BYTES)):  # ASE would read types 1 and 2 as H and He.
        raise InputError("it names no elements. Add a Masses section to a data file, or 'element' to a dump.")
    return read_with_ase(format, data, options)


READERS = (
    Reader("db", ("*.db",), partial(read_database, "db")),
    Reader("res", ("*.res",), _read_res),
    *(Reader(name, patterns, partial(read_with_ase, name)) for name, patterns in _PATTERNS.items()),
    Reader("dmol-car", ("*.car",), _read_car),
    Reader("espresso-in", ("*.pwi", "*.in"), _read_espresso),
    Reader("lammps-data", ("*.lmp",), partial(_read_lammps, "lammps-data", rb"(?m)^\s*Masses")),
    Reader(
        "lammps-dump-text",
        ("*.lammpstrj",),
        partial(_read_lammps, "lammps-dump-text", rb"ITEM: ATOMS.* element"),
    ),
)
