"""CIF and magnetic CIF. gemmi parses the syntax; this module decides what it means."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from ooddetect.elements import SYMBOLS
from ooddetect.errors import InputError
from ooddetect.io.entry import NO_CELL, Entry, attempt, fractional, require_site_count
from ooddetect.io.formats.cif_symmetry import Atoms, fill_cell, settings_of
from ooddetect.io.formats.text import lines_of, text_of
from ooddetect.io.options import ReadOptions
from ooddetect.io.symbols import NUMBERS, parse_formula

_BOUNDARY = re.compile(r"\n(?:;|[ \t]*[dD][aA][tT][aA]_)")
_PIECE_CHARACTERS = 1 << 20
_CELL_TAGS = [f"_cell_length_{n}" for n in "abc"] + [f"_cell_angle_{n}" for n in ("alpha", "beta", "gamma")]
_HOLDS_HYDROGEN = re.compile(r"wat|o-?h|ow|h2o", re.IGNORECASE)
_MAX_ABSENT_SHARE = 0.2  # Refinements leave out trace elements and guests, but not a fifth of the atoms.
_GPA_PER_KPA = 1e-6

Formula = dict[int, float]


def read_cif(data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    with text_of(data) as text:
        yield from _entries(text)


def parse_single(text: str) -> Entry:
    first, *others = _entries(lines_of(text))
    if others:
        raise InputError(f"it holds {len(others) + 1} data blocks with structures. Give one at a time.")
    return first


def looks_like_cif(text: str) -> bool:
    return re.search(r"(?im)^\s*(data_\S*\s+(_|loop_|#)|_cell[._]length)", text) is not None


def _entries(text: Any) -> Iterator[Entry]:
    """Parse each block alone, so that a damaged one or a repeated name costs no other."""
    found = False
    for block in _blocks(text):
        # Blocks that hold only the article's details or a powder pattern are not entries.
        if "_atom_site" in block or re.search(r"(?i)_atom_site|_cell[._]length", block):
            found = True
            yield attempt(_entry, block)
    if not found:
        yield Entry.failed("it has no cell and no atoms. Check that it is a complete CIF, saved as UTF-8.")


def _blocks(text: Any) -> Iterator[str]:
    pieces: list[str] = []
    in_text_field = False
    while piece := text.read(_PIECE_CHARACTERS) + text.readline():
        start = 0
        for boundary in _BOUNDARY.finditer("\n" + piece):
            if boundary[0] == "\n;":
                in_text_field = not in_text_field
            elif not in_text_field:
                yield "".join([*pieces, piece[start : boundary.start()]])
                pieces, start = [], boundary.start()
        pieces.append(piece[start:])
    yield "".join(pieces)


class _Block:
    """A data block's values, without their quotes."""

    def __init__(self, text: str) -> None:
        from gemmi import cif

        if "_cell.length" in text:  # Newer dictionaries spell the same tags with a point.
            text = re.sub(r"(?m)^(\s*_\w+)\.", r"\1_", text)
        if "magn" in text or "CIF_2.0" in text:  # gemmi doesn't know CIF 2 lists such as [0 0 1/2].
            text = re.sub(r"(?<=\s)\[[-+\d./ ,]*\](?=\s)", "?", text)
        try:
            self._block = cif.read_string(text.encode("ascii", "replace")).sole_block()
        except (ValueError, RuntimeError) as error:
            detail = re.sub(r"^\w+:(\d+)\S*", r"line \1 of the block:", str(error))
            raise InputError(
                f"it is truncated or not valid CIF ({detail}). Repair it, or copy it again."
            ) from None
        self._cif, self.name = cif, self._block.name

    def raw(self, *tags: str) -> list[str]:
        """Return the values of the first of these tags that the block has, quotes and all."""
        for tag in tags:
            if values := self._block.find_values(tag):
                return list(values)
        return []

    def texts(self, *tags: str) -> list[str]:
        """Return values as text, which is empty for ? and ."""
        return list(map(self._cif.as_string, self.raw(*tags)))

    def text(self, *tags: str) -> str:
        return next(filter(None, (value.strip() for tag in tags for value in self.texts(tag))), "")

    def numbers(self, tag: str, unstated: float = math.nan) -> list[float]:
        """Return values without their bracketed uncertainties; NaN for what is not a number."""
        return [unstated if not text else self._cif.as_number(text) for text in self.texts(tag)]


def _entry(text: str) -> Entry:
    block = _Block(text)
    lattice = _lattice(block)
    stated = block.text("_chemical_formula_sum")
    formula = _stated_amounts(stated)
    atoms, implies_hydrogen = _atoms(block, lattice, formula)
    candidates = [fill_cell(lattice, atoms, operations) for operations in settings_of(block, lattice)]
    entry = candidates[0] if len(candidates) == 1 else _choose_origin(candidates, formula, block)
    present = set(atoms.numbers)
    _require_elements(present, formula, stated)
    if implies_hydrogen and 1 not in formula:
        stated = " ".join(SYMBOLS[number] for number in sorted(present | {1}))
    entry.columns = {
        "cif_block": block.name,
        "stated_formula": re.sub(r"D(?![a-z])", "H", " ".join(stated.split())) or None,
        "temperature_k": _condition(block, "temperature", "K"),
        "pressure_gpa": _condition(block, "pressure", "kPa") * _GPA_PER_KPA,
    }
    return entry


def _lattice(block: _Block) -> np.ndarray:
    stated = [block.numbers(tag) for tag in _CELL_TAGS]
    if not any(stated):
        raise InputError(NO_CELL)
    for tag, values in zip(_CELL_TAGS, stated, strict=True):
        if not (values and 0 < values[0] < (180 if "angle" in tag else math.inf)):
            raise InputError(f"its {tag} is {block.text(tag) or 'missing'}. Give all six cell parameters.")
    a, b, c, *angles = (values[0] for values in stated)
    alpha, beta, gamma = (0.0 if angle == 90 else math.cos(math.radians(angle)) for angle in angles)
    sine = math.sqrt(1 - gamma**2)
    y = (alpha - beta * gamma) / sine
    z = math.sqrt(max(1 - beta**2 - y**2, 0))
    return np.array([[a, 0, 0], [b * gamma, b * sine, 0], [c * beta, c * y, c * z]])


def _atoms(block: _Block, lattice: np.ndarray, formula: Formula) -> tuple[Atoms, bool]:
    """Return the listed atoms, and whether any of them stands for a group that holds hydrogen."""
    labels = block.texts("_atom_site_label", "_atom_site_type_symbol")
    require_site_count(len(labels))
    coords = np.array([block.numbers(f"_atom_site_fract_{axis}") for axis in "xyz"]).T
    if not coords.size:
        coords = fractional(lattice, np.array([block.numbers(f"_atom_site_Cartn_{a}") for a in "xyz"]).T)
    if not labels or len(coords) != len(labels):
        raise InputError("it lists no atoms with coordinates. Check that it is complete.")
    blank = [""] * len(labels)
    types, flags = (
        block.texts("_atom_site_type_symbol") or blank,
        block.texts("_atom_site_calc_flag") or blank,
    )
    shares = block.numbers("_atom_site_occupancy", unstated=1.0) or [1.0] * len(labels)
    rows = [row for row, flag in enumerate(flags) if flag.lower() != "dum" and shares[row] != 0]
    elements = frozenset(formula)
    numbers = {row: _element(types[row], labels[row], elements) for row in rows}
    for row in np.flatnonzero(~np.isfinite(coords).all(axis=1)).tolist():
        if numbers.pop(row, 1) != 1:  # Hydrogen is often listed without having been located.
            raise InputError(
                f"atom {labels[row]} has no readable coordinates. Give three numbers, or remove it."
            )
    rows = list(numbers)
    implies_hydrogen = any(count > 0 for count in block.numbers("_atom_site_attached_hydrogens")) or any(
        numbers[row] == 8 and _HOLDS_HYDROGEN.match(labels[row]) for row in rows if not formula
    )
    return Atoms(list(numbers.values()), [shares[row] for row in rows], coords[rows]), implies_hydrogen


@lru_cache(maxsize=4096)
def _element(type_symbol: str, label: str, stated: frozenset[int]) -> int:
    """Return an atom's element from its type or, failing that, from a label such as Fe1, SiT2, Wat3 or HO1."""
    name = type_symbol or label
    letters = re.sub(r"[^A-Za-z].*", "", name)
    if letters.lower().startswith("wat"):
        return NUMBERS["O"]
    if type_symbol and letters.capitalize() in NUMBERS:
        return NUMBERS[letters.capitalize()]
    one, two = NUMBERS.get(letters[:1].upper()), NUMBERS.get(letters[:2].capitalize())
    if two is None or two == one or two > NUMBERS["Lr"]:  # NH4 is not nihonium
        if one is None or letters[0] in "Tt":  # T marks a tetrahedral site far more often than tritium.
            raise InputError(
                f"atom {name!r} names no element. Give its _atom_site_type_symbol, or remove it."
            )
        return one
    if one is None or letters[0] in "DdTt":
        return two
    if letters[:2].istitle():  # Ho1 and Os1 are hydrogen and oxygen only if the formula says so.
        return one if letters[0] in "HO" and one in stated and two not in stated else two
    if (one in stated) != (two in stated):
        return one if one in stated else two
    if one in stated or letters[0] in "CHNO":
        raise InputError(f"atom {name} may be {SYMBOLS[one]} or {SYMBOLS[two]}. Add _atom_site_type_symbol.")
    return two


def _stated_amounts(stated: str) -> Formula:
    try:
        return parse_formula(stated) if stated else {}
    except InputError:
        return {}  # It is free text in some files, and only serves as a cross-check.


def _require_elements(present: set[int], formula: Formula, stated: str) -> None:
    """Catch a file cut off between two atoms, which is still valid CIF."""
    heavy = {number: amount for number, amount in formula.items() if number != 1}
    absent = [number for number in heavy if number not in present]
    if sum(heavy[number] for number in absent) > _MAX_ABSENT_SHARE * sum(heavy.values()):
        raise InputError(
            f"its formula is {stated} but it lists no {' or '.join(SYMBOLS[number] for number in absent)}, so it "
            "is truncated or incomplete. Add the atoms, or correct _chemical_formula_sum."
        )


def _choose_origin(candidates: list[Entry], formula: Formula, block: _Block) -> Entry:
    """Of a group's two origins, return the only one that gives the stated formula."""
    stated = np.zeros(len(SYMBOLS))
    stated[list(formula)] = list(formula.values())
    units = next(iter(block.numbers("_cell_formula_units_Z")), math.nan)

    def fits(entry: Entry) -> bool:
        found = np.bincount(entry.numbers, entry.occupancies, len(SYMBOLS))[2:]
        multiple = units if units > 0 else found.sum() / stated[2:].sum()
        return bool(np.allclose(found, stated[2:] * multiple, rtol=0.05, atol=0.05))

    fitting = list(filter(fits, candidates))
    if len(fitting) != 1:
        raise InputError(
            "its space group has two origins, and it doesn't say which it uses. "
            "End the symbol in :1 or :2, or list the symmetry operations."
        )
    return fitting[0]


def _condition(block: _Block, name: str, unit: str) -> float:
    """Return the value on which the cell's and the experiment's tags agree; otherwise NaN."""
    texts = (block.text(f"_{source}_{name}") for source in ("diffrn_ambient", "cell_measurement"))
    found = (
        re.fullmatch(rf"([-+]?[\d.]*\d\.?(?:[eE][-+]?\d+)?)(\(\d+\))?\s*({unit})?", text) for text in texts
    )
    values = [float(match[1]) for match in found if match]
    return values[0] if values and math.isclose(values[0], values[-1], rel_tol=0.005) else math.nan
