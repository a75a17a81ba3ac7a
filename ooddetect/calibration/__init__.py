"""Each candidate's expected error, learned from a model's errors on validation data."""

from ooddetect.calibration.teaching import calibrate

__all__ = ["calibrate"]
