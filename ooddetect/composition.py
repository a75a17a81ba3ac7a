"""What each structure is made of."""

from typing import NamedTuple

import numpy as np

from ooddetect import ragged
from ooddetect.batch import StructureBatch
from ooddetect.elements import ELECTRONEGATIVITIES, SYMBOLS, TABLE_SIZE

_FORMULA_RANK = np.argsort(np.argsort(ELECTRONEGATIVITIES, kind="stable"))


class Composition(NamedTuple):
    """Each structure's elements, by rising atomic number."""

    offsets: np.ndarray  # (structures + 1,)
    numbers: np.ndarray
    amounts: np.ndarray  # atoms in the cell
    fractions: np.ndarray


def composition_of(batch: StructureBatch) -> Composition:
    structure = ragged.owners(batch.occupant_offsets[batch.offsets])
    keys, slots = np.unique(structure * TABLE_SIZE + batch.occupant_numbers, return_inverse=True)
    amounts = np.bincount(slots, weights=batch.occupancies).astype(np.float64)
    owner, numbers = np.divmod(keys, TABLE_SIZE)
    offsets = ragged.offsets_from_counts(np.bincount(owner, minlength=len(batch)))
    return Composition(offsets, numbers, amounts, amounts / np.bincount(owner, weights=amounts)[owner])


def formulas(batch: StructureBatch) -> list[str | None]:
    """Return formulas such as BaTiO3, least electronegative element first; None for an entry in error.

    Whole amounts are reduced to lowest terms. Others are given as the cell holds them.
    """
    offsets, numbers, amounts, _ = composition_of(batch)
    owner = ragged.owners(offsets)
    whole = np.rint(amounts).astype(np.int64)
    whole[(np.abs(amounts - whole) > 1e-4) | (whole == 0)] = 1  # makes the divisor 1
    divisors = np.ones(len(batch), np.int64)
    filled = ragged.counts_of(offsets) > 0
    divisors[filled] = np.gcd.reduceat(whole, offsets[:-1][filled])
    order = np.lexsort((_FORMULA_RANK[numbers], owner))
    reduced = np.round(amounts / divisors[owner], 4)
    terms = [
        SYMBOLS[number] if amount == 1 else f"{SYMBOLS[number]}{amount:.10g}"
        for number, amount in zip(numbers[order].tolist(), reduced[order].tolist(), strict=True)
    ]
    bounds = offsets.tolist()
    return ["".join(terms[bounds[row] : bounds[row + 1]]) or None for row in range(len(batch))]
