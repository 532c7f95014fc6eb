"""The main job: fit a model to a table, and compare policies on it."""
