"""Prototypes: a space group with each anonymous species' orbits, written the same in every setting."""

from collections import Counter
from functools import lru_cache
from itertools import chain

from ooddetect.crystal.operations import BITS_PER_TYPE, ROTATION_TYPES

# How many operations of each type the 32 crystallographic point groups have, besides the identity.
_OPERATIONS = {
    "1": {},
    "-1": {"-1": 1},
    "2": {"2": 1},
    "m": {"m": 1},
    "2/m": {"2": 1, "m": 1, "-1": 1},
    "222": {"2": 3},
    "mm2": {"2": 1, "m": 2},
    "mmm": {"2": 3, "m": 3, "-1": 1},
    "4": {"4": 2, "2": 1},
    "-4": {"-4": 2, "2": 1},
    "4/m": {"4": 2, "-4": 2, "2": 1, "m": 1, "-1": 1},
    "422": {"4": 2, "2": 5},
    "4mm": {"4": 2, "2": 1, "m": 4},
    "-42m": {"-4": 2, "2": 3, "m": 2},
    "4/mmm": {"4": 2, "-4": 2, "2": 5, "m": 5, "-1": 1},
    "3": {"3": 2},
    "-3": {"3": 2, "-3": 2, "-1": 1},
    "32": {"3": 2, "2": 3},
    "3m": {"3": 2, "m": 3},
    "-3m": {"3": 2, "-3": 2, "2": 3, "m": 3, "-1": 1},
    "6": {"6": 2, "3": 2, "2": 1},
    "-6": {"-6": 2, "3": 2, "m": 1},
    "6/m": {"6": 2, "-6": 2, "3": 2, "-3": 2, "2": 1, "m": 1, "-1": 1},
    "622": {"6": 2, "3": 2, "2": 7},
    "6mm": {"6": 2, "3": 2, "2": 1, "m": 6},
    "-6m2": {"-6": 2, "3": 2, "2": 3, "m": 4},
    "6/mmm": {"6": 2, "-6": 2, "3": 2, "-3": 2, "2": 7, "m": 7, "-1": 1},
    "23": {"3": 8, "2": 3},
    "m-3": {"3": 8, "-3": 8, "2": 3, "m": 3, "-1": 1},
    "432": {"4": 6, "3": 8, "2": 9},
    "-43m": {"-4": 6, "3": 8, "2": 3, "m": 6},
    "m-3m": {"4": 6, "-4": 6, "3": 8, "-3": 8, "2": 9, "m": 9, "-1": 1},
}
_CODES = {
    name: 1 + sum(count << BITS_PER_TYPE * ROTATION_TYPES.index(kind) for kind, count in counts.items())
    for name, counts in _OPERATIONS.items()
}
POINT_GROUPS = {code: (name, 1 + sum(_OPERATIONS[name].values())) for name, code in _CODES.items()}
_REORIENTED = {"2mm": "mm2", "m2m": "mm2", "-4m2": "-42m", "-62m": "-6m2"}

COMMON_NAMES = {
    "Fm-3m: 1(m-3m)": "fcc",
    "Im-3m: 1(m-3m)": "bcc",
    "P6_3/mmc: 2(-6m2)": "hcp",
    "Fd-3m: 2(-43m)": "diamond",
    "P6_3/mmc: 2(-6m2)×2": "graphite",
    "Fm-3m: 1(m-3m) | 1(m-3m)": "rock salt",
    "Pm-3m: 1(m-3m) | 1(m-3m)": "caesium chloride",
    "F-43m: 1(-43m) | 1(-43m)": "zinc blende",
    "P6_3mc: 2(3m) | 2(3m)": "wurtzite",
    "P6_3/mmc: 2(-3m) | 2(-6m2)": "nickel arsenide",
    "Fm-3m: 1(m-3m) | 2(-43m)": "fluorite",
    "P4_2/mnm: 2(mmm) | 4(mm2)": "rutile",
    "I4_1/amd: 2(-42m) | 4(mm2)": "anatase",
    "P3_121: 3(2) | 6(1)": "quartz",
    "P3_221: 3(2) | 6(1)": "quartz",
    "Pa-3: 4(-3) | 8(3)": "pyrite",
    "Pn-3m: 2(-43m) | 4(-3m)": "cuprite",
    "R-3c: 4(3) | 6(2)": "corundum",
    "Fd-3m: 2(-43m) | 4(-3m)": "cubic Laves",
    "P6_3/mmc: 4(3m) | 2(-3m) 6(mm2)": "hexagonal Laves",
    "Pm-3n: 2(m-3) | 6(-42m)": "A15",
    "Im-3: 4(-3) | 12(m)": "skutterudite",
    "Pm-3m: 1(m-3m) | 1(m-3m) | 3(4/mmm)": "perovskite",
    "P4mm: 1(4mm) | 1(4mm) | 1(4mm) 2(mm2)": "tetragonal perovskite",
    "Pnma: 4(-1) | 4(m) | 4(m) 8(1)": "orthorhombic perovskite",
    "Fd-3m: 2(-43m) | 4(-3m) | 8(3m)": "spinel",
    "Fm-3m: 1(m-3m) | 1(m-3m) | 2(-43m)": "Heusler",
    "F-43m: 1(-43m) | 1(-43m) | 1(-43m)": "half-Heusler",
    "I-42d: 2(-4) | 2(-4) | 4(2)": "chalcopyrite",
    "R-3c: 2(-3) | 2(32) | 6(2)": "calcite",
    "I4_1/amd: 2(-42m) | 2(-42m) | 8(m)": "zircon",
}


def point_group_named(symbol: str) -> int:
    """Return the code of the point group with this symbol, which may be oriented (`m.2m`)."""
    plain = symbol.replace(".", "")
    return _CODES[_REORIENTED.get(plain, plain)]


@lru_cache(maxsize=1 << 16)
def prototype_label(space_group: str, point_group: int, species: tuple[tuple[int, ...], ...]) -> str | None:
    """Return a label such as `Pnma: 4(m) | 4(m) 8(1)×2`: sites per primitive cell and their symmetry.

    None if the operations that leave some site in place are no point group.
    """
    if not POINT_GROUPS.keys() >= set(chain(*species)):
        return None
    described = sorted([_describe(POINT_GROUPS[point_group][1], groups) for groups in species])
    label = f"{space_group}: " + " | ".join([text for _, text in described])
    return f"{COMMON_NAMES[label]}, {label}" if label in COMMON_NAMES else label


@lru_cache(maxsize=1 << 14)
def _describe(order: int, groups: tuple[int, ...]) -> tuple[int, str]:
    """Return how many sites one species has, and its orbits."""
    orbits = sorted((order // POINT_GROUPS[group][1], POINT_GROUPS[group][0]) for group in groups)
    terms = [f"{size}({name})" + (f"×{n}" if n > 1 else "") for (size, name), n in Counter(orbits).items()]
    return sum(size for size, _ in orbits), " ".join(terms)
