"""Named features of a batch, each computed at most once. Detectors share these, never their results."""

from ooddetect.features.base import Feature, Features, feature

__all__ = ["Feature", "Features", "feature"]
