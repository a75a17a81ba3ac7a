"""The result table on the wire: an Arrow table to messages, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ooddetect.results import COLUMN_TYPES, number_arrays, text_arrays
from ooddetect.service.v1 import scoring_pb2 as pb

OWN_FIELDS = ("id", "error")
# For each type of column: its Arrow type, and the map of a Result that holds it.
KINDS = {
    pb.Column.TYPE_TEXT: (COLUMN_TYPES[str], "texts"),
    pb.Column.TYPE_NUMBER: (COLUMN_TYPES[float], "numbers"),
    pb.Column.TYPE_INTEGER: (COLUMN_TYPES[int], "integers"),
    pb.Column.TYPE_FLAG: (COLUMN_TYPES[bool], "flags"),
}


def encode_columns(schema: pa.Schema) -> list[pb.Column]:
    kind_of = {arrow_type: kind for kind, (arrow_type, _) in KINDS.items()}
    return [pb.Column(name=field.name, type=kind_of[field.type]) for field in schema]


def encode_results(values: Mapping[str, list[Any]], columns: Sequence[pb.Column]) -> pb.ScoreResponse:
    """Return a response that holds only the results, from a table's values by column."""
    response = pb.ScoreResponse()
    for name, error in zip(values["id"], values["error"], strict=True):
        response.results.add(id=name, error=error)
    maps = _maps_by_kind(response)
    for column in columns:
        if (name := column.name) not in OWN_FIELDS:
            for row, value in zip(maps[column.type], values[name], strict=True):
                if value is not None:
                    row[name] = value
    return response


def decode_table(response: pb.ScoreResponse) -> pa.Table:
    maps = _maps_by_kind(response)
    own: dict[str, list[Any]] = {
        "id": [result.id for result in response.results],
        "error": [result.error if result.HasField("error") else None for result in response.results],
    }
    kinds = {column.name: column.type for column in response.columns}
    arrays: dict[str, pa.Array] = {}
    for kind, rows in maps.items():  # All columns of a kind at once, as Arrow's cost is by the call.
        names = [name for name in kinds if kinds[name] == kind]
        values = [own[name] if name in own else [row.get(name) for row in rows] for name in names]
        arrays.update(zip(names, _arrays(values, len(rows), KINDS[kind][0]), strict=True))
    return pa.Table.from_arrays([arrays[name] for name in kinds], list(kinds))


def _arrays(columns: list[list[Any]], rows: int, kind: pa.DataType) -> list[pa.Array]:
    if kind == pa.string():
        return text_arrays(np.array(columns, object).reshape(len(columns), rows))
    if kind == pa.int64():  # Floats would round the large ones.
        return [pa.array(column, kind) for column in columns]
    return number_arrays(np.array(columns, float).reshape(len(columns), rows), kind)


def _maps_by_kind(response: pb.ScoreResponse) -> dict[pb.Column.Type, list[Any]]:
    results = list(response.results)
    return {kind: [getattr(result, field) for result in results] for kind, (_, field) in KINDS.items()}
