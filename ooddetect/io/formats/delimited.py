"""CSV as programs, spreadsheets and people save it, and plain lists of formulas.

The standard library's reader is used because it keeps going after a row of the wrong length.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from ooddetect.errors import InputError
from ooddetect.io.columns import ID_NAMES, MISSING, matching
from ooddetect.io.entry import Entry, NoStructuresError
from ooddetect.io.formats.text import text_of
from ooddetect.io.options import ReadOptions
from ooddetect.io.records import FORMULA_NAMES, LAYOUTS, STRUCTURE_NAMES
from ooddetect.io.symbols import parse_formula

_MAX_TITLE_LINES = 50
_MAX_CELL_CHARACTERS = 1 << 27
_CONTENT_NAMES = (*STRUCTURE_NAMES, *FORMULA_NAMES, *LAYOUTS)
_NUMBER = re.compile(r"[-+−]?(?=[.,]?\d)(?:0|[1-9]\d{0,14})?(?:([.,])\d*)?(?:[eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def key_names(options: ReadOptions) -> list[str]:
    """Return what the column that identifies a table's rows may be called."""
    return [*filter(None, [options.id_column]), *ID_NAMES, "file", "filename", "file_name", "name"]


def starts_with_header(text: str) -> bool:
    header = _find_header(text.splitlines()[:1], _CONTENT_NAMES)
    return header is not None and len(header.names) > 1


def read_delimited(data: BinaryIO, options: ReadOptions) -> Iterator[object]:
    """Yield a dict for each row. A first pass settles which columns hold numbers, so that chunks agree."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    known = [*key_names(options), *_CONTENT_NAMES]
    with text_of(data) as text:
        top = list(islice(text, _MAX_TITLE_LINES))
        header = _find_header(top, known) or _formula_list(top)
        names = header.names
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"it has more than one column called {repeated[0]!r}. Rename one.")

        def rows() -> Iterator[list[str] | csv.Error]:
            text.seek(0)
            return _rows(islice(text, header.line + 1, None), header.delimiter)

        numeric = _number_columns(rows(), header) - set(matching(known, names))
        for row in rows():
            if isinstance(row, csv.Error):
                yield Entry.failed(f"its quotes don't match, or it is truncated ({row}). Check this row.")
            elif any(cell.strip() for cell in row[len(names) :]):
                yield Entry.failed(
                    f"it has {len(row)} cells under {len(names)} headings. "
                    f"Put quotes around cells that hold {header.delimiter!r}."
                )
            else:
                cells = zip(names, row + [""] * len(names), strict=False)
                yield {name: _number(c) if name in numeric else _text(c) for name, c in cells if name}


def _find_header(lines: list[str], known: Iterable[str]) -> _Header | None:
    """Return the line with the most known names, then the most cells: a title may hold such a name too."""
    best, found = (0, 0), None
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[: 1 << 20]], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            rank = len(matching(known, names)), len(list(filter(None, names)))
            if rank[0] and rank > best and not line.startswith("# "):
                best, found = rank, _Header(number, delimiter, names)
    return found


def _formula_list(lines: list[str]) -> _Header:
    """Return a header for a file that has none, if most of its first lines are formulas."""
    stated = [line.strip(' \t\n",;') for line in lines if line.strip() and not line.startswith("#")]
    if 2 * sum(map(_is_formula, stated)) < max(len(stated), 1):
        raise NoStructuresError(
            "it is not a known structure format, a list of formulas, or a table with a column 'structure', "
            "'cif', 'poscar' or 'formula'. Name its format or rename the column, and save text as UTF-8."
        )
    return _Header(-1, ";" if any(";" in line for line in lines) else ",", ["formula"])


def _is_formula(text: str) -> bool:
    try:
        return bool(parse_formula(text))
    except InputError:
        return False


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str] | csv.Error]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        try:
            for row in reader:
                filled = [cell for cell in row if cell.strip()]
                is_comment = len(filled) == 1 and row[0].startswith("# ") and "\n" not in row[0]
                if filled and not is_comment:
                    yield row
            return
        except csv.Error as error:
            yield error


def _number_columns(rows: Iterable[list[str] | csv.Error], header: _Header) -> set[str]:
    """Return the columns of numbers. 1,234 counts as one only where the file shows what it means."""
    marks: dict[int, set[str]] = {index: set() for index in range(len(header.names))}
    shown: dict[int, str] = {}
    for row in rows:
        if isinstance(row, csv.Error):
            continue
        for index in [index for index in marks if index < len(row)]:
            cell = row[index].strip()
            if number := _NUMBER.fullmatch(cell):
                if number[1]:
                    marks[index].add(number[1])
                    if index not in shown and not _MAYBE_THOUSANDS.fullmatch(cell):
                        shown[index] = number[1]
            elif cell.lower() not in MISSING:
                del marks[index]
    decimal = {shown[index] for index in marks if index in shown} or {"," if header.delimiter == ";" else "."}
    return {
        header.names[index]
        for index, used in marks.items()
        if len(used) < 2 and (index in shown or not used or used == decimal)
    }


def _number(cell: str) -> float | None:
    text = cell.strip()
    return None if text.lower() in MISSING else float(text.replace(",", ".").replace("−", "-"))


def _text(cell: str) -> str | None:
    if cell.count("\n") > 1:
        return cell  # A POSCAR's first line may be blank.
    return re.sub(r"^'(?=[=+\-@])", "", cell.strip()) or None  # the guard that our own CSV files have
