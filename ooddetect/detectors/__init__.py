"""The detector protocol, and the detectors that come with ooddetect."""
