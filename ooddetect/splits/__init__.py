"""Splits that match a claim."""

from ooddetect.splits.making import split
from ooddetect.splits.result import Split

__all__ = ["Split", "split"]
