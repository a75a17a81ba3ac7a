"""Taking in a set of structures for a job whose answer would be wrong without all of them."""

import logging
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.errors import InputError

Progress = Callable[[int], None]  # told how many more structures are done
NAMED_ERRORS = 5
PLACE = "\0place"  # a column that no file can have

log = logging.getLogger(__name__)


def error_listing(errors: Iterable[tuple[str, str]], count: int) -> str:
    """Return the first few of so many errors, a line each."""
    lines = [
        f"  {name}: {error.removeprefix(f'in {name}: ')}" for name, error in islice(errors, NAMED_ERRORS)
    ]
    return "\n".join([*lines, f"  and {count - len(lines):,} more"] if count > len(lines) else lines)


def usable(batch: StructureBatch, skip_errors: bool) -> StructureBatch:
    """Return the rows without errors. Any other stops the job, unless `skip_errors` is set."""
    require_usable(batch, skip_errors, np.arange(len(batch)))
    return batch if batch.ok.all() else batch[batch.ok]


def usable_by_id(batch: StructureBatch, skip_errors: bool) -> StructureBatch:
    """Return the `usable` rows sorted by id, with each one's row in `batch` as the column `PLACE`."""
    numbered = usable(batch.with_columns({PLACE: np.arange(len(batch))}), skip_errors)
    return numbered[id_order(numbered)]


def require_usable(batch: StructureBatch, skip_errors: bool, order: np.ndarray) -> None:
    """Stop or warn as `usable` does, naming the first rows with errors in this order."""
    bad = order[~batch.ok[order]]
    if not len(batch):
        raise InputError("The input holds no structures. Give at least one.")
    if not len(bad):
        return
    listing = error_listing(zip(batch.ids[bad], batch.errors[bad], strict=True), len(bad))
    if len(bad) == len(batch):
        raise InputError(f"None of the {len(batch):,} entries can be used:\n{listing}")
    if not skip_errors:
        raise InputError(
            f"{len(bad):,} of {len(batch):,} entries can't be used:\n{listing}\n"
            "Fix them, or leave them out with --skip-errors (in Python, skip_errors=True)."
        )
    log.warning("Left out %s of %s entries:\n%s", f"{len(bad):,}", f"{len(batch):,}", listing)


def needing_geometry(batch: StructureBatch) -> StructureBatch:
    """Mark bare formulas as errors."""
    rows = np.flatnonzero(batch.ok & ~batch.has_geometry).tolist()
    return batch.with_errors(dict.fromkeys(rows, "it is only a formula. Give its structure."))


def id_order(batch: StructureBatch) -> np.ndarray:
    """Return the rows by id, and by content among equal ids, so that nothing depends on the input's order."""

    def content(row: int) -> tuple[bytes, bytes, bytes]:
        sites = slice(batch.offsets[row], batch.offsets[row + 1])
        numbers = batch.occupant_numbers[batch.occupant_offsets[sites]]
        return numbers.tobytes(), batch.lattices[row].tobytes(), batch.frac_coords[sites].tobytes()

    ids = batch.ids.tolist()
    order = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
    ascending = batch.ids[order]
    bounds = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    for run in np.flatnonzero(np.diff(bounds) > 1).tolist():
        equal = slice(bounds[run], bounds[run + 1])
        order[equal] = sorted(order[equal].tolist(), key=content)
    return order


def sorted_by_id(batch: StructureBatch) -> StructureBatch:
    order = id_order(batch)
    return batch if (order[1:] > order[:-1]).all() else batch[order]


def first_copies(batch: StructureBatch, order: np.ndarray) -> np.ndarray:
    """Return `id_order` without the entries that repeat the one before in everything, id included.

    Left out in turn, each would find its twin, and the training set would seem to hold no surprises.
    """
    ids, kept = batch.ids[order], np.ones(len(order), bool)
    for rank in np.flatnonzero(ids[1:] == ids[:-1]).tolist():
        pair = [batch[row : row + 1] for row in order[rank : rank + 2]]
        contents = [
            [
                one.lattices,
                one.frac_coords,
                one.occupant_numbers,
                one.occupancies,
                *map(one.labels, one.columns),
            ]
            for one in pair
        ]
        kept[rank + 1] = not all(map(np.array_equal, *contents))
    if not kept.all():
        log.warning(
            "Left out %s entries that are in the training set twice, id and all.", f"{np.sum(~kept):,}"
        )
    return order[kept]
