"""Tells in which way a crystal is new to a training set, and whether it leaked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that a client or `--help` never pays for numba, FAISS or pymatgen.
_HOMES = {
    "AsyncClient": "service.client",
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
    "dedup": "comparison.jobs",
    "duplicate_pairs": "comparison.jobs",
    "feature": "features",
    "leakage": "comparison.jobs",
    "triage": "comparison.triage",
    "audit": "evaluation",
    "calibrate": "calibration",
    "select": "coverage.selection",
    "split": "splits",
    "scheduler": "workers.execution",
    "fit": "profile.building",
    "hookimpl": "hooks",
    "load": "profile.profile",
    "read": "io",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from ooddetect.batch import StructureBatch as StructureBatch
    from ooddetect.calibration import calibrate as calibrate
    from ooddetect.comparison.jobs import dedup as dedup
    from ooddetect.comparison.jobs import duplicate_pairs as duplicate_pairs
    from ooddetect.comparison.jobs import leakage as leakage
    from ooddetect.comparison.triage import triage as triage
    from ooddetect.coverage.selection import select as select
    from ooddetect.detectors.base import Detector as Detector
    from ooddetect.detectors.base import Scores as Scores
    from ooddetect.detectors.rules import Finding as Finding
    from ooddetect.detectors.rules import Rule as Rule
    from ooddetect.detectors.scalar import ScalarDetector as ScalarDetector
    from ooddetect.errors import OODDetectError as OODDetectError
    from ooddetect.evaluation import audit as audit
    from ooddetect.features import Feature as Feature
    from ooddetect.features import Features as Features
    from ooddetect.features import feature as feature
    from ooddetect.hooks import hookimpl as hookimpl
    from ooddetect.io import read as read
    from ooddetect.profile.building import fit as fit
    from ooddetect.profile.profile import Profile as Profile
    from ooddetect.profile.profile import load as load
    from ooddetect.service.client import AsyncClient as AsyncClient
    from ooddetect.service.client import Client as Client
    from ooddetect.splits import split as split
    from ooddetect.workers.execution import scheduler as scheduler


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("ooddetect.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'ooddetect' has no attribute {name!r}")
    return getattr(import_module(f"ooddetect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
