"""What each column of a user's table is for, and which form of table that implies."""

import csv
from dataclasses import dataclass, fields
from typing import Literal

from jaxbandits.core.errors import InputError


@dataclass(frozen=True)
class Columns:
    """Column names by role. `context` takes several: a tuple, or one line of CSV."""

    task: str | None = None
    arm: str | None = None
    reward: str | None = None
    successes: str | None = None
    trials: str | None = None
    features: tuple[str, ...] = ()
    text: str | None = None
    context: str | tuple[str, ...] | None = None
    group: str | None = None
    time: str | None = None
    total: str | None = None
    orders: str | None = None
    squares: str | None = None
    label: str | None = None

    @property
    def contexts(self) -> tuple[str, ...]:
        """The columns that describe a visitor."""
        context = self.context or ()
        names = (
            next(csv.reader([context], skipinitialspace=True))
            if isinstance(context, str)
            else context
        )
        return tuple(dict.fromkeys(names))

    def named(self) -> list[tuple[str, str]]:
        """(role, column name) for every column that is given."""
        roles = {field.name: (getattr(self, field.name),) for field in fields(self)}
        several = roles | {"context": self.contexts, "features": self.features}
        return [
            (role, name) for role, names in several.items() for name in names if name is not None
        ]

    def form(self) -> Literal["wide", "long", "items", "visitors"]:
        """The form of table that these columns describe."""
        roles = {role for role, _ in self.named()}
        if "label" in roles or roles == {"context"}:
            if clash := roles - {"label", "context"}:
                raise InputError(f"{argument(min(clash))} cannot be combined with `columns.label`")
            return "visitors"
        if roles & {"total", "orders", "squares"}:
            if not {"total", "trials"} <= roles or roles & {"reward", "successes"}:
                raise InputError(
                    "`columns.total` goes with `columns.trials`, and any `columns.orders` and "
                    "`columns.squares` with those: give no other outcome"
                )
            roles.add("reward")
        counts, of_items = roles & {"successes", "trials"}, roles & {"features", "text", "context"}
        outcome = counts | roles & {"reward"}
        is_complete = outcome in ({"reward"}, {"reward", "trials"}, {"successes", "trials"})
        if {"task", "arm"} <= roles and is_complete and not of_items:
            return "long"
        if {"reward", "trials"} <= roles and not roles & {"task", "successes"}:
            return "items"
        if counts:
            if clash := roles & {"task", "reward"}:
                raise InputError(
                    f"{argument(min(clash))} cannot be combined with {argument(min(counts))}"
                )
            if len(counts) == 1:
                raise InputError("`columns.successes` and `columns.trials` go together: give both")
            return "items"
        if len(roles & {"arm", "reward"}) == 1:
            raise InputError(
                "`columns.arm` and `columns.reward` go together: give both, "
                "or name counts with `columns.successes` and `columns.trials`"
            )
        if "arm" in roles and "task" not in roles:
            return "items"
        if of_items:
            raise InputError(
                f"{argument(min(of_items))} is for a table of items: give `columns.successes` and "
                "`columns.trials`, or `columns.arm` and `columns.reward` without `columns.task`"
            )
        return "wide"


def argument(role: str) -> str:
    """How a message names the column with this role."""
    return f"`columns.{role}`"
