"""Priors over how each arm's reward depends on the visitor."""
