"""Whether a test set, and a result on it, support a claim."""

from ooddetect.evaluation.ablation import ablate
from ooddetect.evaluation.auditing import audit

__all__ = ["ablate", "audit"]
