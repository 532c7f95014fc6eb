"""Files in and out: tables, model files and results."""
