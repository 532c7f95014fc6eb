"""Deciding on a live problem, with named arms and the user's own units."""
