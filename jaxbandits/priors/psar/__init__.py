"""The autoregressive paper's sequence models, and its baselines."""
