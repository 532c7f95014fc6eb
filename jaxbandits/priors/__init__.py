"""Priors: from evidence to a posterior over the arms' means."""
