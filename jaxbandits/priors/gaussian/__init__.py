"""Gaussian priors: diagonal, with a full covariance, and mixtures."""
