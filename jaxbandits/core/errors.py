"""The one error that users are meant to read."""


class InputError(ValueError):
    """A request that cannot be met. The message is one line and names the cause."""
