"""Each arm's own distribution over its mean: a file per family."""
