"""The autoregressive paper's transformer, which can read contexts."""
