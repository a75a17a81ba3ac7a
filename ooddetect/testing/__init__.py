"""Tools for testing detectors. They work with any test runner, and download nothing."""

from ooddetect.testing import transforms
from ooddetect.testing.contract import ContractError, check_detector
from ooddetect.testing.samples import sample_structures

__all__ = ["ContractError", "check_detector", "sample_structures", "transforms"]
