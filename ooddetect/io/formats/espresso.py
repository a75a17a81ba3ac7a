"""Quantum ESPRESSO's numbered lattices, which ASE doesn't read. The vectors are those of INPUT_PW."""

import io
import re
from math import sqrt

from ooddetect.errors import InputError
from ooddetect.io.entry import NoStructuresError


def with_explicit_cell(text: str) -> str:
    """Return a pw.x input with ibrav = 0 and its cell written out."""
    if not re.search(r"(?i)ATOMIC_POSITIONS", text):
        raise NoStructuresError("it is not a pw.x input with atomic positions. Name its format.")
    from ase.io.espresso import read_fortran_namelist

    system = read_fortran_namelist(io.StringIO(text))[0]["system"]
    ibrav = system.get("ibrav", 0)
    if ibrav == 0:
        return text
    if "a" in system:
        b, c = (system.get(name, 0) / system["a"] for name in "bc")
        cosine = system.get("cosac" if ibrav == -12 else "cosab", 0)
    else:
        b, c, cosine = (system.get(f"celldm({index})", 0) for index in (2, 3, 5 if ibrav == -12 else 4))
    vectors = _vectors(ibrav, b, c, cosine)
    cell = "\n".join(" ".join(map(str, vector)) for vector in vectors)
    return re.sub(r"(?i)ibrav\s*=\s*-?\d+", "ibrav=0", text) + f"\nCELL_PARAMETERS alat\n{cell}\n"


def _vectors(ibrav: int, b: float, c: float, cosine: float) -> list[tuple[float, float, float]]:
    """Return the cell in units of a."""
    sine = sqrt(1 - cosine**2)
    match ibrav:
        case 1 | 6 | 8:
            return [(1, 0, 0), (0, b if ibrav == 8 else 1, 0), (0, 0, 1 if ibrav == 1 else c)]
        case 2:
            return [(-0.5, 0, 0.5), (0, 0.5, 0.5), (-0.5, 0.5, 0)]
        case 3:
            return [(0.5, 0.5, 0.5), (-0.5, 0.5, 0.5), (-0.5, -0.5, 0.5)]
        case -3:
            return [(-0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0.5, 0.5, -0.5)]
        case 4:
            return [(1, 0, 0), (-0.5, sqrt(3) / 2, 0), (0, 0, c)]
        case 5:
            x, y, z = sqrt((1 - cosine) / 2), sqrt((1 - cosine) / 6), sqrt((1 + 2 * cosine) / 3)
            return [(x, -y, z), (0, 2 * y, z), (-x, -y, z)]
        case 7:
            return [(0.5, -0.5, c / 2), (0.5, 0.5, c / 2), (-0.5, -0.5, c / 2)]
        case 9:
            return [(0.5, b / 2, 0), (-0.5, b / 2, 0), (0, 0, c)]
        case 10:
            return [(0.5, 0, c / 2), (0.5, b / 2, 0), (0, b / 2, c / 2)]
        case 11:
            return [(0.5, b / 2, c / 2), (-0.5, b / 2, c / 2), (-0.5, -b / 2, c / 2)]
        case 12:
            return [(1, 0, 0), (b * cosine, b * sine, 0), (0, 0, c)]
        case -12:
            return [(1, 0, 0), (0, b, 0), (c * cosine, 0, c * sine)]
    raise InputError(f"its ibrav = {ibrav} is not supported. Use ibrav = 0 with CELL_PARAMETERS.")
