import pytest

import ooddetect
from tests.service.support import TRAP_PLUGIN, Gate, ServerProcess, fit_with_cli, salts


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="session")
def salts_path(folder):
    ooddetect.fit(salts(120), workers=1).save(folder / "salts.ood")
    return folder / "salts.ood"


@pytest.fixture(scope="session")
def local(salts_path):
    return ooddetect.load(salts_path)


@pytest.fixture(scope="session")
def trapped_path(folder):
    """The same training set, with the trap as a further detector."""
    return fit_with_cli(salts(120), folder / "trapped.ood", "--plugin", TRAP_PLUGIN)


@pytest.fixture(scope="session")
def server(folder, salts_path):
    with ServerProcess(folder, salts_path) as server:
        server.wait_for("serving")
        yield server


@pytest.fixture(scope="session")
def client(server):
    with ooddetect.Client(server.address) as client:
        yield client


@pytest.fixture(scope="session")
def trapped(folder, trapped_path, salts_path):
    """A server with two profiles and a short queue."""
    with ServerProcess(folder, trapped_path, salts_path, "--queue", "1000") as server:
        server.wait_for("serving")
        yield server


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
