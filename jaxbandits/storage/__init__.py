"""Model files, and writing safely."""
