"""Choices that one compiled call made for the single calls to come."""

_MOST = 512


class Ahead:
    """Follows how many choices are asked for in a row, with nothing else in between.

    Attributes:
        arms: Those chosen and not yet asked for, last first.
        offer: The names that they were chosen among, or None for all.
        streak: The choices given out since anything else happened.
    """

    def __init__(self) -> None:
        self.arms: list[int] = []
        self.offer: list[str] | None = None
        self.streak = self._last_streak = 0

    def drop(self) -> None:
        """To be called whenever anything changes, but for a choice being given out."""
        if self.streak:
            self.arms, self._last_streak, self.streak = [], self.streak, 0

    def expected(self) -> int:
        """How many more choices are likely to be asked for before a change."""
        return min(max(self._last_streak - self.streak, self.streak // 2, 1), _MOST)
