"""The one error that users are meant to read."""

import math


class InputError(ValueError):
    """A request that cannot be met. The message is one line and names the cause.

    An argument is named in backticks, as `noise_std` or `columns.arm`: commands show its flag.
    """


def check_positive(**arguments: float | None) -> None:
    """Refuses any of these that is given, and is not a positive number."""
    for name, value in arguments.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"`{name}` must be positive and finite, not {value}")
