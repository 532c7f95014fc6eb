"""Likelihoods: a file per kind of reward."""
