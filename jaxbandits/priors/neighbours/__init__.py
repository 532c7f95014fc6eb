"""A new task is like a past one: the default for real tables of tasks."""
