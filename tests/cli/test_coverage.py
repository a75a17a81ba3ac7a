import io

import pandas as pd
import pytest

import ooddetect


def test_select_writes_the_table_and_the_structures(run, tmp_path):
    done = run(
        "select candidates.parquet -n 3 --profile p.ood --keep generator --kept new.extxyz --workers 1"
    )
    table = pd.read_csv(io.StringIO(done.stdout))
    assert table[["id", "rank", "generator"]].to_numpy().tolist() == [["fluoride", 1, "a"], ["new", 2, "b"]]
    assert ooddetect.read(tmp_path / "new.extxyz").ids.tolist() == ["fluoride", "new"]
    assert "fewer than the 3 asked for. Passed over: 1 already in training." in done.stderr


def test_select_from_a_profile_equals_the_library(run, tmp_path):
    run("select p.ood -n 5 --method random --seed 3 -o chosen.csv")
    expected = ooddetect.select(tmp_path / "train.parquet", 5, method="random", seed=3)
    assert pd.read_csv(tmp_path / "chosen.csv").id.tolist() == expected.id.tolist()


@pytest.mark.parametrize("command", ["select -n 1", "dedup"])
def test_an_unknown_format_for_the_structures_is_refused_before_the_work(run, tmp_path, command):
    assert "which format" in run(f"{command} candidates.parquet --kept k.xyzw -o early.csv", 2).stderr
    assert not (tmp_path / "early.csv").exists()


def test_select_does_not_replace_its_profile(run):
    assert "would replace" in run("select candidates.parquet -n 1 --profile p.ood --kept p.ood", 2).stderr


def test_info_shows_coverage(run):
    text = run("info p.ood").stdout
    assert "duplicates: 0.0% (0 of 30)" in text
    assert "intrinsic dimension: not measured: it needs at least 50 structures" in text
