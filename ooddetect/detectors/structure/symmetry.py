"""The rules on space groups and prototypes."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from ooddetect.crystal.symmetry import space_group_symbol
from ooddetect.detectors.base import State
from ooddetect.detectors.rules import Finding
from ooddetect.detectors.statistics import rarity
from ooddetect.features import Features
from ooddetect.features.cells import lasting_symmetry


def learn(training: Features) -> State:
    groups, prototypes = training[lasting_symmetry]
    return {
        "groups": np.bincount(groups, minlength=231),
        "prototypes": dict(Counter(filter(None, prototypes))),
    }


def describe(training: Features) -> State:
    groups, prototypes = training[lasting_symmetry]
    by_group, by_prototype = Counter(filter(None, groups.tolist())), Counter(filter(None, prototypes))
    return {
        "space groups": {_name(group): count for group, count in by_group.most_common()},
        "distinct prototypes": len(by_prototype),
        "commonest prototypes": dict(by_prototype.most_common(10)),
    }


def findings(
    known: State, features: Features, context: Callable[[int], str], held_out: bool
) -> tuple[list[Finding], np.ndarray]:
    """Return the findings, and how rare each space group is."""
    groups, prototypes = features[lasting_symmetry]
    total = int(known["groups"].sum()) - held_out
    counts = np.where(groups > 0, known["groups"][groups] - held_out, np.nan)
    new = [label is not None and known["prototypes"].get(label, 0) == held_out for label in prototypes]

    def new_group(row: int) -> str:
        return f"space group {_name(groups[row])} is in none of {total:,} training structures; {context(row)}"

    def new_prototype(row: int) -> str:
        return (
            f"its prototype ({prototypes[row]}) is in none of {total:,} training structures; {context(row)}"
        )

    return [
        Finding.where("unseen_space_group", counts == 0, new_group),
        Finding.where("unseen_prototype", np.array(new), new_prototype),
    ], rarity(counts, total)


def _name(group: int) -> str:
    return f"{space_group_symbol(group)} ({group})"
