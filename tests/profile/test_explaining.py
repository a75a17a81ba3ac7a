import json

import numpy as np
import pytest

import ooddetect
from tests import crystals


def test_every_rule_is_shown_and_agrees_with_the_row(profile, queries):
    for explanation, (_, row) in zip(
        profile.explain(queries[:8]), profile.score(queries[:8]).iterrows(), strict=True
    ):
        json.dumps(explanation, allow_nan=False)
        for name, detector in profile.detectors.items():
            rules = explanation["detectors"][name]["rules"]
            assert {rule["rule"] for rule in rules} == {rule.name for rule in detector.rules}
            if detector.rules:
                assert {rule["rule"] for rule in rules if rule["fired"]} == set(
                    filter(None, row[f"{name}_rules"].split(";"))
                )


@pytest.mark.parametrize("seed", range(4))
def test_a_match_can_be_checked_by_hand(seed):
    known = crystals.random_cells(seed, sites=(5, 9), elements=(8, 14, 26))
    query = crystals.disguised(known, np.random.default_rng(seed), (2, 1, 1), noise=0.01)
    details = ooddetect.fit(known).explain(query)[0]["detectors"]["leak_duplicate"]["details"]
    ours, theirs = (
        np.array(details[f"common cell, in {whose} vectors"]) for whose in ("its own", "the match's")
    )
    cell, their_cell = ours @ query.lattices[0], theirs @ known.lattices[0]
    np.testing.assert_allclose(cell @ cell.T, their_cell @ their_cell.T, atol=0.05)
    sites, partners = ([site[key] for site in details["site mapping"]] for key in ("site", "training site"))
    assert query.numbers[sites].tolist() == known.numbers[partners].tolist()
    shifts = query.frac_coords[sites] @ np.linalg.inv(ours) - known.frac_coords[partners] @ np.linalg.inv(
        theirs
    )
    assert np.abs(((shifts - shifts[0] + 0.5) % 1 - 0.5) @ cell).max() < 0.08
    assert 0 < max(site["displacement (Å)"] for site in details["site mapping"]) < 0.05


def test_the_edits_add_up_to_the_distance():
    section = ooddetect.fit(crystals.named({"salt": crystals.rock_salt()})).explain(crystals.rutile())[0][
        "detectors"
    ]["structure"]
    edits = section["details"]["edits to the bond graph of salt"]
    assert sum(edit["adds to distance"] for edit in edits) == pytest.approx(
        section["result"]["structure_edit_distance"]
    )
    assert "first-shell sites 3 → 6" in edits[0]["edit"]
