"""Column names as people vary them, and column values as a batch holds them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

ID_NAMES = ("id", "entry_id", "material_id", "immutable_id", "jid", "mat_id", "mbid", "structure_id", "index")
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
MISSING = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "none", "null"})

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_LARGEST_EXACT = 2**53


@lru_cache(maxsize=4096)
def plain(name: object) -> str:
    """Return a name without case or punctuation: "Material ID" gives material_id."""
    return re.sub(r"[\W_]+", "_", str(name).lower()).strip("_")


def matching(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the names that spell a wanted one, most wanted first."""
    spellings = {plain(name): name for name in reversed(list(names))}
    return [spellings[plain(name)] for name in wanted if plain(name) in spellings]


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, float | np.floating) and value != value)


def as_text(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter((v if type(v) is str and v.isascii() else _text(v) for v in values), dtype=object)


def _text(value: object) -> str | None:
    if is_blank(value):
        return None
    if isinstance(value, float):
        return str(value).removesuffix(".0")  # A whole number got its point from a float column.
    return str(value).encode(errors="replace").decode()  # File names may hold what UTF-8 can't.


def as_numbers(column: np.ndarray) -> np.ndarray:
    """Return a column's numbers, also those written as text, and NaN for anything else."""
    return np.array([*map(_number, column)] if column.dtype == object else column, np.float64)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def as_column(values: Sequence[Any]) -> np.ndarray | None:
    """Return numbers, text or vectors of one length; None for anything else, such as forces."""
    kinds = set(map(type, values)) - {type(None)}
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        if int in kinds and any(type(value) is int and abs(value) > _LARGEST_EXACT for value in values):
            return as_text(values)
        numbers = np.array(values, dtype=np.float64)
        return None if np.isnan(numbers).all() else numbers
    if not any(issubclass(kind, list | tuple | np.ndarray | Mapping | bytes) for kind in kinds):
        return as_text(values)
    stated = [value for value in values if not is_blank(value)]
    try:
        vectors = np.array(stated)
    except ValueError:
        return None
    if vectors.ndim != 2 or vectors.dtype.kind not in "iuf" or not vectors.size:
        return None
    column = np.full((len(values), vectors.shape[1]), np.nan)
    column[[not is_blank(value) for value in values]] = vectors
    return column


def columns_from_records(records: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for record in records for name in record)
    columns = {str(name): as_column([record.get(name) for record in records]) for name in names}
    return {name: column for name, column in columns.items() if column is not None}
