"""The examples of docs/plugins.md, run as they stand."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import ooddetect
from ooddetect.testing import check_detector
from tests.plugins.support import ROOT, cli, python


def example(heading, language):
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    return re.search(rf"(?s)\n## {heading}\n.*?```{language}\n(.*?)```", page)[1]


def test_the_tutorial_reaches_a_working_plugin_in_20_lines(files, training, candidates):
    source, commands = example("Tutorial", "python"), example("Tutorial", "sh").splitlines()
    assert len(source.splitlines()) + len(commands) <= 20
    Path("packing.py").write_text(source, "utf-8")
    for program, *arguments in map(shlex.split, commands):
        python(*{"python": [], "ooddetect": ["-m", "ooddetect"]}[program], *arguments)

    scores = pd.read_csv("scores.csv")
    known, new = (batch.volumes / batch.site_counts for batch in (training, candidates))
    np.testing.assert_allclose(scores.packing_score, abs(new - known.mean()) / known.std())
    assert len(scores.filter(like="packing_").columns) == 6


def test_the_full_detector(use, training):
    use(heavy=example("Detectors", "python"))
    check_detector(runpy.run_path("heavy.py")["Heavy"])
    polonium = ooddetect.StructureBatch.from_arrays(["Po"], 3.35 * np.eye(3), [1], [84], [[0, 0, 0]])
    for config, status in (None, "out"), (tomllib.loads(example("Detectors", "toml")), "near"):
        (row,) = ooddetect.fit(training, detectors="heavy", config=config).score(polonium).itertuples()
        assert (row.heavy_status, row.heavy_number) == (status, 84)
        assert row.heavy_reason == "it has Z = 84; training ends at 40"


def test_the_descriptor(use, training, candidates):
    use(lengths=example("Features and descriptors", "python"))
    configs = tomllib.loads(example("Features and descriptors", "toml")), {"knn": {"descriptors": ["magpie"]}}
    added, plain = (ooddetect.fit(training, detectors="knn", config=c).score(candidates) for c in configs)
    assert (added.knn_distance > plain.knn_distance).all()


def test_the_reader_and_the_subcommand(use):
    use(cubes=example("Readers", "python"), count=example("Subcommands", "python"))
    Path("metals.cubes").write_text("polonium 84 3\niron 26 2\n")
    batch = ooddetect.read("metals.cubes")
    assert batch.ids.tolist() == ["polonium", "iron"]
    np.testing.assert_allclose(batch.volumes, [27, 8])
    assert cli("count metals.cubes").stdout == "2\n"
