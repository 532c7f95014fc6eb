"""What the families share to train a network."""
