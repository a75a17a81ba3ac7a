"""A table of what was read."""

from typing import TYPE_CHECKING

from ooddetect.batch import StructureBatch
from ooddetect.composition import formulas

if TYPE_CHECKING:
    import pyarrow as pa


def inspect_table(batch: StructureBatch) -> "pa.Table":
    """Return a row for each entry. What is unknown is null, such as the sites of a bare formula."""
    import pyarrow as pa

    no_sites = ~(batch.ok & batch.has_geometry)
    return pa.table(
        {
            "id": pa.array(batch.ids, pa.string()),
            "formula": pa.array(formulas(batch), pa.string()),
            "sites": pa.array(batch.site_counts, pa.int64(), mask=no_sites),
            "ordered": pa.array(batch.ordered, pa.bool_(), mask=no_sites),
            "temperature_k": pa.array(batch.quantity("temperature_k"), from_pandas=True),
            "pressure_gpa": pa.array(batch.quantity("pressure_gpa"), from_pandas=True),
            "error": pa.array(batch.errors, pa.string()),
        }
    )
