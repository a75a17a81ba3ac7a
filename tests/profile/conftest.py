import pytest

import ooddetect
from ooddetect.testing import sample_structures


@pytest.fixture(scope="session")
def training():
    return sample_structures(150)


@pytest.fixture(scope="session")
def queries():
    return sample_structures(40, seed=1)


@pytest.fixture(scope="session")
def profile(training):
    return ooddetect.fit(training, detectors="default,environment")


@pytest.fixture
def saved(profile, tmp_path):
    profile.save(tmp_path / "samples.ood")
    return tmp_path / "samples.ood"
