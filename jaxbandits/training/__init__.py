"""Fitting priors to history."""
