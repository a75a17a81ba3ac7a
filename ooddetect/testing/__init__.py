"""Tools for testing detectors."""
