import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ooddetect_embedding.detectors import ColumnEmbedding, EmbeddingDetector
from scipy.spatial.distance import cdist

import ooddetect
from ooddetect.errors import PluginError
from ooddetect.io.write import write_structures
from ooddetect.service.server import Server
from ooddetect.testing import check_detector, sample_structures

AXIS_SCALES = np.array([30, 5, 1, 0.1])  # Standardizing these would change the neighbours.


def embedded(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 4)) * AXIS_SCALES
    return sample_structures(count, seed).with_columns({"embedding": vectors})


def with_vectors(batch, vectors):
    return batch.with_columns({"embedding": np.array(vectors)})


def model_of(function):
    class Model(EmbeddingDetector):
        name = "model"

        def embed(self, batch):
            return function(batch)

    return Model


def packing(batch):
    return (batch.volumes / batch.site_counts)[:, None]


TRAINING, CANDIDATES = embedded(120, 0), embedded(8, 1)


def test_contract():
    check_detector(ColumnEmbedding, structures=TRAINING)
    check_detector(model_of(packing))


@pytest.mark.parametrize(("normalize", "metric"), [(False, "euclidean"), (True, "cosine")])
def test_neighbours_agree_with_scipy(normalize, metric):
    profile = ooddetect.fit(TRAINING, detectors="embedding", config={"embedding": {"normalize": normalize}})
    scores, known = profile.score(CANDIDATES), TRAINING.columns["embedding"]
    distances = cdist(CANDIDATES.columns["embedding"], known, metric)
    assert scores.embedding_nearest.tolist() == TRAINING.ids[distances.argmin(axis=1)].tolist()
    if not normalize:
        radius = np.sqrt(np.mean(cdist(known, [known.mean(axis=0)]) ** 2))
        expected = np.sort(distances)[:, :5].mean(axis=1) / radius
        np.testing.assert_allclose(scores.embedding_distance, expected, rtol=1e-4)


def test_far_vectors_are_out_and_unusable_ones_unknown():
    profile = ooddetect.fit(TRAINING, detectors="embedding")
    scores = profile.score(with_vectors(CANDIDATES[:4], [[0] * 4, [500] * 4, [np.nan] * 4, [np.inf] * 4]))
    assert scores.embedding_status.tolist() == ["in", "out", "unknown", "unknown"]
    assert "no 'embedding' column" in scores.embedding_reason[2]
    assert "not finite" in scores.error[3]
    assert "has 2 values" in profile.score(with_vectors(CANDIDATES[0], [[1.0, 2.0]])).error[0]


def test_a_training_entry_without_a_vector_is_named():
    vectors = TRAINING.columns["embedding"].copy()
    vectors[7] = np.nan
    with pytest.raises(PluginError, match=f"{TRAINING.ids[7]}: .*missing"):
        ooddetect.fit(with_vectors(TRAINING, vectors), detectors="embedding")


def test_a_changed_model_is_noticed(tmp_path):
    ooddetect.fit(TRAINING, detectors=[model_of(packing)]).save(tmp_path / "p.ood")
    scores = ooddetect.load(tmp_path / "p.ood", [model_of(lambda b: -packing(b))]).score(CANDIDATES)
    assert set(scores.model_status) == {"unknown"}
    assert "the model changed" in scores.model_reason[0]


def test_the_command_line_python_and_the_server_agree(tmp_path, monkeypatch):
    def run(command):
        arguments = [
            sys.executable,
            "-m",
            "ooddetect",
            *command.split(),
            "--plugin",
            "model.py",
            "--workers",
            "1",
        ]
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout

    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(re.search(r"(?s)```python\n(.*?)```", readme)[1])
    write_structures(TRAINING, "train.parquet")
    write_structures(CANDIDATES, "new.parquet")
    run("fit train.parquet --detectors embedding,my_model -o p.ood")
    printed = pd.read_csv(io.BytesIO(run("score p.ood new.parquet")))

    monkeypatch.setenv("OODDETECT_PLUGINS", str(tmp_path / "model.py"))
    local = ooddetect.load("p.ood").score(CANDIDATES)
    with Server(["p.ood"]) as server, ooddetect.Client(server.address) as client:
        pd.testing.assert_frame_equal(client.score(CANDIDATES), local)
    for column in "embedding_distance", "my_model_distance":
        np.testing.assert_allclose(printed[column], local[column], equal_nan=False)
