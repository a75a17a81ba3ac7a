import numpy as np
import pytest

import ooddetect
from ooddetect.testing import sample_structures


class Gap(ooddetect.ScalarDetector):
    name = "gap"

    def measure(self, batch):
        return batch.quantity("gap")


def with_gaps(values):
    return sample_structures(len(values)).with_columns({"gap": np.array(values, float)})


@pytest.mark.parametrize(
    ("known", "statuses"),
    [
        (np.linspace(-1, 1, 400), {0.9: "in", 0.97: "near", 1.0: "out"}),
        (np.linspace(-1, 1, 9), {1.0: "in", 1.1: "near", 1.49: "near", 1.51: "out"}),
        ([0.0], {0.0: "in", 0.1: "out"}),
    ],
    ids=["by p", "by range", "one entry"],
)
def test_both_sides_are_judged_alike(known, statuses):
    profile = ooddetect.fit(with_gaps(known), detectors=[Gap])
    for sign in 1, -1:
        scores = profile.score(with_gaps([sign * value for value in statuses]))
        assert scores.gap_status.tolist() == list(statuses.values())


def test_training_entries_with_no_number_are_counted():
    profile = ooddetect.fit(with_gaps([1, 2, np.nan, 3, np.inf]), detectors=[Gap])
    assert profile.notes() == ["gap: it passes over 2 training entries that measured no number"]
    assert profile.score(with_gaps([2])).gap_score[0] == 0
