"""Whole jobs: comparisons and the papers' experiments."""
