"""Named tuples of arrays, possibly nested: the form that features and detector states take.

A field called `offsets`, or ending so, marks out rows. Every other array is joined end to end.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_type_hints

import numpy as np

from ooddetect import ragged

T = TypeVar("T")


def concatenate(parts: Sequence[Any], name: str = "") -> Any:
    """Join the values that one feature took on consecutive batches."""
    first = parts[0]
    if hasattr(first, "_fields"):
        return type(first)(
            *(concatenate([getattr(p, field) for p in parts], field) for field in first._fields)
        )
    return ragged.join_offsets(parts) if name.endswith("offsets") else np.concatenate(parts)


def as_dicts(value: Any) -> Any:
    """Return the value with each named tuple in it as a dict."""
    items = value._asdict() if hasattr(value, "_asdict") else value
    return {key: as_dicts(item) for key, item in items.items()} if isinstance(items, Mapping) else value


def from_dicts(record: type[T], fields: Mapping[str, Any]) -> T:
    """Undo `as_dicts` for one named tuple."""
    hints = get_type_hints(record)
    return record(
        **{
            name: from_dicts(hints[name], v) if hasattr(hints[name], "_fields") else v
            for name, v in fields.items()
        }
    )
