"""Clients that share no code with ours get the same numbers."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.service.support import ROOT, SALT_CIF

NODE_CLIENT = Path(__file__).with_name("node")


@pytest.fixture
def cif(tmp_path):
    (tmp_path / "salt.cif").write_text(SALT_CIF)
    return tmp_path / "salt.cif"


@pytest.fixture
def expected(local, cif):
    return local.score(cif, workers=1).drop(columns="id").iloc[0].dropna().to_dict()


def run(*command, text=None):
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, check=True, timeout=120
    ).stdout


def flattened(result):
    integers = {name: int(value) for name, value in result["integers"].items()}  # JSON quotes an int64.
    return result["texts"] | result["numbers"] | result["flags"] | integers


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on the PATH")
def test_grpcurl_lists_the_service_and_scores_a_cif(server, expected):
    assert "ooddetect.v1.ScoringService" in run("grpcurl", "-plaintext", server.address, "list").split()
    request = json.dumps({"structures": [{"id": "salt", "cif": SALT_CIF}]})
    reply = run(
        "grpcurl", "-plaintext", "-d", "@", server.address, "ooddetect.v1.ScoringService/Score", text=request
    )
    assert flattened(json.loads(reply)["results"][0]) == expected


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_CLIENT / "node_modules").is_dir()),
    reason="needs Node and `npm ci --prefix tests/service/node`",
)
def test_a_node_client_built_from_the_proto_alone(server, cif, expected):
    reply = run(
        "node", NODE_CLIENT / "score.js", ROOT / "proto/ooddetect/v1/scoring.proto", server.address, cif
    )
    assert flattened(json.loads(reply)) == expected
