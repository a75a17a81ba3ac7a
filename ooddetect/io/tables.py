"""Parquet, Arrow tables and DataFrames. The native layout maps to a batch with no work per row."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.io.columns import as_column
from ooddetect.io.options import ReadOptions

CHUNK_STRUCTURES = 2048
NATIVE_COLUMNS = ("lattice", "numbers", "frac_coords", "occupancies", "occupant_counts")


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Test for a library's classes without importing it: if it isn't loaded, nothing is an instance."""
    return module in sys.modules and isinstance(
        value, tuple(getattr(sys.modules[module], c) for c in classes)
    )


def is_table(value: object) -> bool:
    return is_instance(value, "pyarrow", "Table", "RecordBatch") or is_instance(value, "pandas", "DataFrame")


def read_parquet(data: BinaryIO, _: ReadOptions) -> Iterator[object]:
    import pyarrow.parquet as pq

    # Unbuffered, a whole row group is held at once, and many files have only one.
    file = pq.ParquetFile(data, buffer_size=1 << 20, pre_buffer=False)
    yield from file.iter_batches(CHUNK_STRUCTURES, use_threads=False)


def parquet_length(path: str) -> int | None:
    if not (path.lower().endswith(".parquet") and Path(path).is_file()):
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return int(pq.read_metadata(path).num_rows)
    except (OSError, ValueError, pa.ArrowException):
        return None  # Reading it will say what is wrong.


def parts_of_table(table: Any) -> Iterator[Any]:
    """Yield batches or, where the layout isn't native, a dict for each row."""
    is_frame = is_instance(table, "pandas", "DataFrame")
    for start in range(0, len(table), CHUNK_STRUCTURES):
        if is_frame:
            yield from _parts_of_frame(table.iloc[start : start + CHUNK_STRUCTURES])
        else:
            rows = table.slice(start, CHUNK_STRUCTURES)
            batch = _native_batch(rows)
            yield from rows.to_pylist() if batch is None else [batch]


def _parts_of_frame(frame: Any) -> list[Any]:
    import pyarrow as pa

    if "id" not in frame and (frame.index.name is not None or frame.index.dtype.kind not in "iu"):
        if frame.index.name is None or frame.index.name in frame:
            frame = frame.assign(index=frame.index)
        else:
            frame = frame.reset_index().assign(index=frame.index)
    try:
        batch = (
            _native_batch(pa.Table.from_pandas(frame, preserve_index=False)) if "numbers" in frame else None
        )
    except (pa.ArrowException, ValueError):
        batch = None
    return frame.astype(object).where(frame.notna(), None).to_dict("records") if batch is None else [batch]


def _native_batch(rows: Any) -> StructureBatch | None:
    """Return None unless every row holds flat lists of matching lengths; rows are then read one by one."""
    import pyarrow as pa

    if isinstance(rows, pa.Table):
        (rows,) = rows.combine_chunks().to_batches()
    names = rows.schema.names
    lists = {name: _number_lists(rows[name]) for name in NATIVE_COLUMNS if name in names}
    if None in lists.values() or not lists.keys() >= set(NATIVE_COLUMNS[:3]):
        return None
    values = {name: pair[0] for name, pair in lists.items() if pair}
    lengths = {name: pair[1] for name, pair in lists.items() if pair}
    sites, occupants = lengths.get("occupant_counts", lengths["numbers"]), lengths["numbers"]
    counts = values.get("occupant_counts", np.ones(sites.sum(), int))
    counted = np.bincount(np.repeat(np.arange(len(sites)), sites), counts, minlength=len(sites))
    if not (
        (lengths["lattice"] == 9).all()
        and (lengths["frac_coords"] == 3 * sites).all()
        and (lengths.get("occupancies", occupants) == occupants).all()
        and (counted == occupants).all()
        and (counts >= 0).all()
        and values["numbers"].dtype.kind in "iu"
        and counts.dtype.kind in "iu"
    ):
        return None
    batch = StructureBatch.from_arrays(
        [""] * len(sites),
        values["lattice"],
        sites,
        values["numbers"],
        values["frac_coords"],
        occupancies=values.get("occupancies"),
        occupant_counts=counts,
    )
    columns = {name: _column(rows[name]) for name in names if name not in NATIVE_COLUMNS}
    return batch.with_columns({name: column for name, column in columns.items() if column is not None})


def _number_lists(array: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the flat values and each row's length, if every row holds a list of numbers."""
    import pyarrow as pa

    if array.null_count or not isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return None
    if not (pa.types.is_integer(array.type.value_type) or pa.types.is_floating(array.type.value_type)):
        return None
    return _numbers(array.flatten()), _numbers(array.value_lengths()).astype(np.int64)


def _numbers(array: Any) -> np.ndarray:
    """Return an array's numbers, with NaN for null. `to_numpy` would import pandas, which is slow."""
    return np.array(array.to_pylist(), np.float64) if array.null_count else np.from_dlpack(array)


def _column(array: Any) -> np.ndarray | None:
    import pyarrow as pa

    if pa.types.is_floating(array.type):
        return _numbers(array).astype(np.float64)
    if lists := _number_lists(array):
        values, lengths = lists
        is_vector = lengths.min() == lengths.max() > 0
        return values.reshape(len(lengths), -1).astype(np.float64) if is_vector else None
    column = as_column(array.to_pylist())
    if column is None and array.null_count == len(array) and not pa.types.is_nested(array.type):
        is_number = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
        return np.full(len(array), np.nan if is_number else None)
    return column
