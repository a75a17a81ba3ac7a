"""Splits that match a claim."""
