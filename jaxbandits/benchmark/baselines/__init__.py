"""Other implementations, which jaxbandits is timed against. Each takes and gives NumPy arrays."""
