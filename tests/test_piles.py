"""Piles against the joins that work in memory."""

import mmap
from dataclasses import replace

import numpy as np
import pytest

from ooddetect import packing, piles, records
from ooddetect.batch import StructureBatch
from ooddetect.comparison.forms import forms
from ooddetect.features import Features
from ooddetect.profile.persistence import batch_record
from ooddetect.testing import sample_structures


@pytest.fixture(autouse=True, params=[0, 300, 1 << 20])
def spill_bytes(request, monkeypatch, tmp_path):
    monkeypatch.setattr(piles, "SPILL_BYTES", request.param)
    monkeypatch.setattr(piles, "PART_ROWS", 7)
    monkeypatch.setattr(piles, "PART_SITES", 40)
    with piles.spilling(tmp_path):
        yield request.param


def test_arrays_of_any_types_join_as_in_numpy(spill_bytes, tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(100):
        kinds = rng.choice(np.array([bool, np.int16, np.int64, np.float32, np.float64, object]), 3)
        parts = [rng.integers(9, size=(rng.integers(30), 2)).astype(kind) for kind in kinds]
        np.testing.assert_array_equal(piles.piled(parts), np.concatenate(parts), strict=True)
    numbers = piles.piled([np.arange(50), np.arange(50)[::-1]])
    assert isinstance(numbers.base.base.obj, mmap.mmap) == (spill_bytes < numbers.nbytes)
    assert not list(tmp_path.iterdir())


def test_records_join_and_are_taken_as_in_memory():
    parts = [Features(chunk)[forms] for chunk in sample_structures(30).chunks(11, 10_000)]
    whole, rows = records.concatenate(parts), np.random.default_rng(0).permutation(30)
    assert packing.to_bytes(piles.piled(parts)) == packing.to_bytes(whole)
    taken = piles.by_parts(lambda part: records.take(whole, part), rows)
    assert packing.to_bytes(taken) == packing.to_bytes(records.take(whole, rows))


def test_batches_with_different_columns_join_as_in_memory():
    columns = [
        {"count": np.arange(10), "early": np.arange(10)},
        {"vector": np.ones((10, 3), np.float32), "count": np.arange(10)},
        {"text": np.full(10, "a", object), "count": np.arange(10), "late": np.arange(10)},
    ]
    batches = [replace(sample_structures(10, seed=seed), columns=own) for seed, own in enumerate(columns)]
    ours, expected = piles.piled(batches), StructureBatch.concatenate(batches)
    assert packing.to_bytes(batch_record(ours)) == packing.to_bytes(batch_record(expected))
