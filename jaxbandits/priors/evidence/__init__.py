"""A diffusion prior that reads each arm's evidence: the default for tasks."""
