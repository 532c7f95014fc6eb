"""Priors: a file or folder per family, with its equations, network, fit and recipe."""
