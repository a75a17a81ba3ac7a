"""The result table: one row per structure, the same from the library, the command line and the server."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd

COLUMN_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
ENTRY_COLUMNS = {"id": str, "formula": str, "error": str, "valid": bool}
VERDICT_COLUMNS = {"status": str, "score": float, "margin": float, "p": float, "rules": str, "reason": str}
LEAK_FLAGS = ("leak_duplicate", "leak_composition", "leak_chemical_system", "leak_prototype")
STATUSES = ("in", "near", "out", "unknown")


def dimensions(schema: pa.Schema) -> list[str]:
    """Return the detectors that give a verdict in a result table, in column order."""
    names = set(schema.names)
    stems = [name.removesuffix("_status") for name in schema.names if name.endswith("_status")]
    return [stem for stem in stems if all(f"{stem}_{column}" in names for column in VERDICT_COLUMNS)]


def arrow_array(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    """Convert objects with None, or floats with NaN, to a column with nulls.

    `pa.array` would import pandas, which alone takes longer than scoring a thousand structures.
    """
    if kind == pa.string():
        texts = values.tolist()
        known = np.array([text is not None for text in texts], bool)
        encoded = [text.encode(errors="replace") if text else b"" for text in texts]
        data: list[Any] = [np.cumsum([0, *map(len, encoded)], dtype=np.int32), b"".join(encoded)]
    else:
        known = ~np.isnan(values)
        if kind == pa.bool_():
            data = [np.packbits(values > 0, bitorder="little")]
        else:
            data = [np.where(known, values, 0).astype(np.int64) if kind == pa.int64() else values + 0.0]
    buffers = [np.packbits(known, bitorder="little"), *data]
    return pa.Array.from_buffers(kind, len(values), [pa.py_buffer(buffer) for buffer in buffers])


def arrow_table(columns: Mapping[str, np.ndarray]) -> pa.Table:
    """Make a table of arrays: objects as text, and the others as their own kind."""
    kinds = {"O": str, "b": bool, "i": int, "f": float}
    arrays = [arrow_array(values, COLUMN_TYPES[kinds[values.dtype.kind]]) for values in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Convert to pandas, with nullable flags and counts so that "not checked" stays apart from False."""
    import pandas as pd

    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}.get)
