"""Crystallography on flat arrays: compiled kernels, and the thin wrappers that own their allocation."""
