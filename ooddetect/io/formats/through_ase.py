"""The formats that ASE reads. Only those listed are offered: others unpickle, connect or have no cell."""

import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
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
    "dmol-car": ("*.car",),
    "gen": ("*.gen",),
    "gpaw-out": (),
    "magres": ("*.magres",),
    "siesta-xv": ("*.xv",),
    "struct_out": ("*.struct_out",),
    "xsd": ("*.xsd",),
    "xsf": ("*.xsf",),
}


def read_with_ase(format: str, data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    return _entries(format, lambda path: _copy(data, path))


def _copy(data: BinaryIO, path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(data, file)


def _entries(format: str, write: Callable[[Path], object]) -> Iterator[Entry]:
    import ase.io

    # Many of ASE's readers need a path, and some look at the files beside it.
    with TemporaryDirectory(prefix="ooddetect-") as folder:
        path = Path(folder, f"input.{format}")
        write(path)
        for atoms in ase.io.iread(str(path), ":", format, parallel=False, do_not_split_by_at_sign=True):
            yield attempt(entry_from_object, atoms)


def _read_prepared(
    format: str, prepare: Callable[[str], str], data: BinaryIO, _: ReadOptions
) -> Iterator[Entry]:
    with text_of(data) as text:
        prepared = prepare(text.read())
    return _entries(format, lambda path: path.write_bytes(prepared.encode("ascii", "replace")))


def _read_database(data: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    if not data.read(_HEAD_BYTES).startswith(b"SQLite format 3"):
        raise NoStructuresError("it is not an ASE database. Check that it is the right file.")
    data.seek(0)
    return read_with_ase("db", data, options)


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


def _read_lammps(format: str, marker: bytes, data: BinaryIO, options: ReadOptions) -> Iterator[Entry]:
    if not re.search(marker, data.read(_HEAD_BYTES)):  # ASE would read types 1 and 2 as H and He.
        raise InputError("it names no elements. Add a Masses section to a data file, or 'element' to a dump.")
    data.seek(0)
    return read_with_ase(format, data, options)


READERS = (
    Reader("db", ("*.db",), _read_database),
    Reader("res", ("*.res",), _read_res),
    *(Reader(name, patterns, partial(read_with_ase, name)) for name, patterns in _PATTERNS.items()),
    Reader("espresso-in", ("*.pwi", "*.in"), partial(_read_prepared, "espresso-in", with_explicit_cell)),
    Reader("lammps-data", ("*.lmp",), partial(_read_lammps, "lammps-data", rb"(?m)^\s*Masses")),
    Reader(
        "lammps-dump-text",
        ("*.lammpstrj",),
        partial(_read_lammps, "lammps-dump-text", rb"ITEM: ATOMS.* element"),
    ),
)
