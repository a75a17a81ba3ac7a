"""Tells in which way a crystal is new to a training set, and whether it leaked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that a client or `--help` never pays for numba, FAISS or pymatgen.
_HOMES = {
    "Client": "service.client",
    "Detector": "detectors.base",
    "Feature": "features",
    "Features": "features",
    "Finding": "detectors.rules",
    "OODDetectError": "errors",
    "Profile": "profile.profile",
    "Rule": "detectors.rules",
    "ScalarDetector": "detectors.scalar",
    "Scores": "detectors.base",
    "StructureBatch": "batch",
    "fit": "profile.building",
    "hookimpl": "hooks",
    "load": "profile.profile",
    "read": "io",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from ooddetect.batch import StructureBatch as StructureBatch
    from ooddetect.detectors.base import Detector as Detector
    from ooddetect.detectors.base import Scores as Scores
    from ooddetect.detectors.rules import Finding as Finding
    from ooddetect.detectors.rules import Rule as Rule
    from ooddetect.detectors.scalar import ScalarDetector as ScalarDetector
    from ooddetect.errors import OODDetectError as OODDetectError
    from ooddetect.features import Feature as Feature
    from ooddetect.features import Features as Features
    from ooddetect.hooks import hookimpl as hookimpl
    from ooddetect.io import read as read
    from ooddetect.profile.building import fit as fit
    from ooddetect.profile.profile import Profile as Profile
    from ooddetect.profile.profile import load as load
    from ooddetect.service.client import Client as Client


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ooddetect' has no attribute {name!r}")
    return getattr(import_module(f"ooddetect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
