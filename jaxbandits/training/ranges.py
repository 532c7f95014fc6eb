"""How far an arm's mean can go, judged from past tasks."""

import numpy as np


def upper_ends(means: np.ndarray) -> np.ndarray:
    """Each arm's largest mean plus the spread of its top five, `[K]`, and no more than all arms'.

    That adds nothing where many tasks sit at a hard limit, and much where the history is short.
    """
    top = np.sort(np.column_stack([means, means.max(axis=1)]), axis=0)[-5:]
    ends = 2 * top[-1] - top[0]
    return np.minimum(ends[:-1], ends[-1])
