"""What the launch scripts share. Nothing here imports JAX until a job starts."""
