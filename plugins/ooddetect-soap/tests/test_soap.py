import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ase.build import bulk
from dscribe.descriptors import SOAP
from ooddetect_soap.descriptor import soap
from ooddetect_soap.detector import SoapDetector

import ooddetect
from ooddetect.io.write import write_structures
from ooddetect.service.server import Server
from ooddetect.testing import check_detector, sample_structures

TRAINING, CANDIDATES = sample_structures(120), sample_structures(8, seed=1)


def test_contract():
    check_detector(SoapDetector)


def test_it_is_the_spectrum_at_the_centre_of_a_large_cluster():
    crystal = bulk("H", "hcp", a=2.9)  # Its two sites are alike.
    cluster = crystal * (9, 9, 7)
    cluster.pbc = False
    centre = np.linalg.norm(cluster.positions - cluster.positions.mean(axis=0), axis=1).argmin()
    (expected,) = SOAP(r_cut=5, n_max=6, l_max=4, sigma=0.5, species=["H"]).create(cluster, [centre])
    crystal.symbols = "MgZn"
    (actual,) = ooddetect.Features(ooddetect.read(crystal))[soap]
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("factor", "status", "reason"),
    [(0.5, "out", "nearest training"), (0.01, "unknown", "all but flat"), (1000, "unknown", "too large")],
)
def test_a_scaled_cell(factor, status, reason):
    profile, usual = ooddetect.fit(TRAINING, detectors="soap"), TRAINING[0]
    (scaled,) = profile.score(replace(usual, lattices=factor * usual.lattices)).itertuples()
    assert (profile.score(usual).soap_status[0], scaled.soap_status) == ("in", status)
    assert reason in scaled.soap_reason


def test_a_cell_too_dense_to_copy_is_refused():
    coords = np.random.default_rng(0).random((30, 3))
    dense = ooddetect.StructureBatch.from_arrays(["dense"], 0.25 * np.eye(3), [30], [1] * 30, coords)
    assert "too thin" in ooddetect.fit(TRAINING, detectors="soap").score(dense).soap_reason[0]


def test_the_command_line_python_and_the_server_agree(tmp_path, monkeypatch):
    def run(command):
        arguments = [sys.executable, "-m", "ooddetect", *command.split(), "--workers", "1"]
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout

    monkeypatch.chdir(tmp_path)
    config = {"knn": {"descriptors": ["magpie", "soap"]}}
    profile = ooddetect.fit(TRAINING, detectors="knn,soap", config=config)
    profile.save("p.ood")
    write_structures(CANDIDATES, "new.parquet")

    local, printed = profile.score(CANDIDATES), pd.read_csv(io.BytesIO(run("score p.ood new.parquet")))
    with Server(["p.ood"]) as server, ooddetect.Client(server.address) as client:
        pd.testing.assert_frame_equal(client.score(CANDIDATES), local)
    for column in "knn_distance", "soap_distance":
        np.testing.assert_allclose(printed[column], local[column], equal_nan=False)
    without = ooddetect.fit(TRAINING, detectors="knn").score(CANDIDATES)
    assert not np.allclose(without.knn_distance, local.knn_distance)
