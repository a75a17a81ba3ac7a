"""Extended XYZ, read straight into arrays: building ASE objects costs several times as much."""

import json
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.checks import MAX_SITES
from ooddetect.elements import SYMBOLS
from ooddetect.errors import InputError
from ooddetect.io.columns import ID_NAMES, NUMBER, is_blank
from ooddetect.io.entry import Entry, attempt, require_periodic, require_site_count
from ooddetect.io.formats.text import require_whole_line, text_of
from ooddetect.io.objects import entry_from_kinds
from ooddetect.io.options import ReadOptions
from ooddetect.io.symbols import atomic_number

_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_PAIR = re.compile(rf"""({_QUOTED}|[^\s="]+)(?:\s*=\s*({_QUOTED}|'[^']*'|\[[^=]*\]|\{{[^}}=]*\}}|\S+))?""")
_NUMBER = re.compile(rf"(?!0\d){NUMBER}|nan|-?inf")  # 007 is a name
_WORD = re.compile(r"[^\s\[\]{},]+")
_TRUTH = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}


def read_extxyz(data: BinaryIO, _: ReadOptions) -> Iterator[Entry]:
    with text_of(data) as lines:
        for line in lines:
            if line.isspace():
                continue
            if not line.strip().isdecimal():
                raise InputError(
                    f"it has {line.strip()[:40]!r} where a frame's atom count belongs, so the rest was not "
                    "read. Check the count of the frame before."
                )
            count = int(line)
            comment, atoms = next(lines, ""), islice(lines, min(count, 1 << 60))
            yield attempt(_frame, count, comment, list(atoms) if count <= MAX_SITES else [])
            deque(atoms, maxlen=0)


def frame_text(one: StructureBatch) -> str:
    """Return a batch of one structure as a frame. Disorder is written as ASE writes it."""
    lattice = one.lattices[0]
    positions = (one.frac_coords @ lattice).tolist()
    rows = [f"{SYMBOLS[z]} {x!r} {y!r} {w!r}" for z, (x, y, w) in zip(one.numbers, positions, strict=True)]
    keys: dict[str, Any] = {"Lattice": lattice.ravel(), "Properties": "species:S:1:pos:R:3", "id": one.ids[0]}
    if (one.occupancies != 1).any():
        shares: dict[int, dict[str, float]] = {site: {} for site in range(len(rows))}
        sites = np.repeat(list(shares), np.diff(one.occupant_offsets))
        for site, number, share in zip(sites, one.occupant_numbers, one.occupancies.tolist(), strict=True):
            shares[site][SYMBOLS[number]] = shares[site].get(SYMBOLS[number], 0) + share
        keys["Properties"] += ":spacegroup_kinds:I:1"
        keys["occupancy"] = f"_JSON {json.dumps(shares)}"
        rows = [f"{row} {site}" for site, row in enumerate(rows)]
    keys["pbc"] = "T T T"
    keys |= {name: c[0] for name, c in one.columns.items() if name not in keys and not is_blank(c[0])}
    comment = " ".join(f"{_written(key)}={_written(value)}" for key, value in keys.items())
    return "\n".join([str(len(rows)), comment, *rows, ""])


def _written(value: Any) -> str:
    text = " ".join(map(str, value.tolist())) if isinstance(value, np.ndarray) else str(value)
    escaped = re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[\r\n]", " ", text))
    return text if re.fullmatch(r"[\w.:+/-]+", text) else f'"{escaped}"'


def _frame(count: int, comment: str, lines: list[str]) -> Entry:
    require_site_count(count)
    pairs = [_pair(key, value) for key, value in _PAIR.findall(comment) if value]
    own = {key: value for is_own, key, value in pairs if is_own}
    starts, width = _layout(own.get("properties", "species:S:1:pos:R:3"))
    words = "".join(lines).split()
    if "properties" not in own and lines:  # Plain XYZ may have more columns.
        width = max(width, len(lines[0].split()))
    if len(lines) < count or len(words) != count * width:
        raise InputError(
            f"it has {len(words):,} values on {len(lines):,} lines, not {width} on each of {count:,}, so "
            "it is truncated or miscounted. Check its atom count and Properties."
        )
    if count > 1:
        require_whole_line(*lines[-2:])
    cell = own.get("lattice", [])
    require_periodic(cell, own.get("pbc", [True]))
    if len(cell) != 9:
        raise InputError(f"its Lattice has {len(cell)} numbers. Give nine, in quotes.")
    x = starts["pos"]
    coordinates = words[x::width] + words[x + 1 :: width] + words[x + 2 :: width]
    positions = np.fromiter(map(float, coordinates), np.float64, 3 * count).reshape(3, count).T
    if "occupancy" in own:
        kinds = words[starts["spacegroup_kinds" if "spacegroup_kinds" in starts else "tags"] :: width]
        entry = entry_from_kinds(cell, positions, kinds, own["occupancy"])
    else:
        names = words[starts["species" if "species" in starts else "z"] :: width]
        numbers = _numbers(" ".join(names)) if "species" in starts else list(map(int, names))
        shares = words[starts["occupancy"] :: width] if "occupancy" in starts else None
        entry = Entry(cell, numbers, positions, shares, cartesian=True)
    entry.columns = {key: value for is_own, key, value in pairs if not is_own}
    return entry


@lru_cache(maxsize=16)  # The frames of a run have the same atoms.
def _numbers(species: str) -> np.ndarray:
    return np.array(list(map(atomic_number, species.split())), np.int64)


@lru_cache(maxsize=256)  # Most pairs are the same from frame to frame.
def _pair(key: str, text: str) -> tuple[bool, str, Any]:
    """Return whether a pair describes the structure itself, its key, and its value."""
    key, text = _unquoted(key), _unquoted(text)
    match key.lower():
        case "lattice":
            return True, "lattice", np.array(_words(text), dtype=np.float64)
        case "pbc":
            return True, "pbc", [_TRUTH[flag] for flag in _words(text.lower())]
        case "properties":
            return True, "properties", text
        case "occupancy" if text.startswith("_JSON"):
            return True, "occupancy", json.loads(text.removeprefix("_JSON"))
    if text.startswith("_JSON"):
        return False, key, None
    return False, key, text if key.lower() in ID_NAMES else _value(text)


@lru_cache(maxsize=64)
def _layout(properties: str) -> tuple[dict[str, int], int]:
    """Return where each per-atom property starts on a line, and how many values a line has."""
    fields = properties.lower().split(":")
    starts, width = {}, 0
    for name, size in zip(fields[::3], fields[2::3], strict=True):
        starts[name] = width
        width += int(size)
    if "pos" not in starts or not starts.keys() & {"species", "z"}:
        raise InputError(f"its Properties ({properties[:60]}) lack species or pos. Give both.")
    return starts, width


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] not in "\"'" or text[-1] != text[0]:
        return text
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if "\\" in text else text[1:-1]


def _words(text: str) -> list[str]:
    return _WORD.findall(text) if "," in text or text[:1] in "[{" else text.split()


def _value(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return text if text.isdecimal() and len(text) > 15 else float(text)
    if text in ("T", "F", "True", "False"):
        return text[0] == "T"
    if (
        text[:1] in "[{-+. 0123456789"
        and len(words := _words(text)) > 1
        and all(map(_NUMBER.fullmatch, words))
    ):
        return [float(word) for word in words]
    return text
