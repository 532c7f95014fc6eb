"""The diffusion paper's prior. Thompson sampling on it is DiffTS."""
