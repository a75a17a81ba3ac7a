"""The result table while it is being filled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ooddetect.batch import StructureBatch
from ooddetect.composition import formulas
from ooddetect.detectors.base import Detector
from ooddetect.errors import PluginError
from ooddetect.results import (
    COLUMN_TYPES,
    ENTRY_COLUMNS,
    LEAK_FLAGS,
    VERDICT_COLUMNS,
    number_arrays,
    text_arrays,
)


def columns_of(detector: Detector) -> dict[str, type]:
    verdict = (
        {f"{detector.name}_{name}": kind for name, kind in VERDICT_COLUMNS.items()} if detector.rules else {}
    )
    return verdict | dict(detector.columns)


class Layout:
    """The columns that some detectors give."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        columns: dict[str, type] = dict(ENTRY_COLUMNS)
        for detector in detectors:
            for name, kind in columns_of(detector).items():
                if name in columns or kind not in COLUMN_TYPES:
                    raise PluginError(
                        f"The column {name!r} of {detector.name} is taken, "
                        "or is not str, float, int or bool. Change it."
                    )
                columns[name] = kind
        columns |= dict.fromkeys(
            LEAK_FLAGS, bool
        )  # A flag that isn't checked is there all the same, and null.
        self.detectors = detectors
        self.schema = pa.schema([(name, COLUMN_TYPES[kind]) for name, kind in columns.items()])
        self.names = {kind: [name for name in columns if columns[name] is kind] for kind in COLUMN_TYPES}


class Table:
    """Columns of one type share an array: text as objects, and all else as floats."""

    def __init__(self, layout: Layout, batch: StructureBatch) -> None:
        self._layout = layout
        self._blocks = {
            kind: np.full((len(names), len(batch)), None if kind is str else np.nan)
            for kind, names in layout.names.items()
        }
        self._columns = {
            name: column
            for kind, names in layout.names.items()
            for name, column in zip(names, self._blocks[kind], strict=True)
        }
        self.fill(slice(None), {"id": batch.ids, "formula": formulas(batch), "error": batch.errors})

    def fill(self, rows: np.ndarray | slice, columns: Mapping[str, Any]) -> None:
        for name, values in columns.items():
            if name in self._columns:
                self._columns[name][rows] = values

    def fail(self, rows: Sequence[int] | np.ndarray, message: str, detector: str = "") -> None:
        errors, text = self._columns["error"], f"{detector}: {message}" if detector else message
        for row in rows:
            if message not in (errors[row] or ""):
                errors[row] = f"{errors[row]}; {text}" if errors[row] else text

    def finish(self) -> pa.Table:
        arrays: dict[str, pa.Array] = {}
        for kind, block in self._blocks.items():
            converted = text_arrays(block) if kind is str else number_arrays(block, COLUMN_TYPES[kind])
            arrays.update(zip(self._layout.names[kind], converted, strict=True))
        return pa.Table.from_arrays(
            [arrays[name] for name in self._layout.schema.names], schema=self._layout.schema
        )
