"""Carrying input columns into the result, for `score --keep`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.errors import InputError
from ooddetect.io.columns import matching
from ooddetect.io.write import arrow_column


class KeptColumns:
    """Sets columns aside as batches go in, and adds them to the results, which come back in other parts."""

    def __init__(self, names: Sequence[str]) -> None:
        # Every result has the id already.
        self._types: dict[str, pa.DataType | None] = {name: None for name in names if name != "id"}
        self._waiting: deque[pa.Table] = deque()
        self._seen: dict[str, None] = {}

    def watch(self, batches: Iterable[StructureBatch]) -> Iterator[StructureBatch]:
        for batch in batches:
            if self._types:
                self._seen |= dict.fromkeys(batch.columns)
                self._waiting.append(pa.table({name: self._column(batch, name) for name in self._types}))
            yield batch
        if missing := [name for name in self._types if not matching([name], self._seen)]:
            raise InputError(
                f"The input has no column {missing[0]!r} to keep. It has: {', '.join(self._seen) or 'none'}."
            )

    def add_to(self, table: pa.Table) -> pa.Table:
        if not self._types:
            return table
        waiting = pa.concat_tables(self._waiting)
        self._waiting = deque([waiting.slice(len(table))])
        for name in self._types:
            table = table.append_column(
                f"input_{name}" if name in table.schema.names else name, waiting[name][: len(table)]
            )
        return table

    def _column(self, batch: StructureBatch, name: str) -> pa.Array:
        """The first batch settles a column's type, since results are written as they come."""
        found = [name] if name in batch.columns else matching([name], batch.columns)
        values = arrow_column(batch.columns[found[0]]) if found else pa.nulls(len(batch), pa.string())
        kind = self._types[name] = self._types[name] or values.type
        try:
            return values.cast(kind) if found else pa.nulls(len(batch), kind)
        except pa.ArrowException as error:
            raise InputError(
                f"The column {name!r} starts as {kind} and holds {values.type} near {batch.ids[0]}. "
                "Give it one type."
            ) from error
