"""Kinds of data, which settle the priors and policies that suit a history."""

from typing import NamedTuple

from jaxbandits.core.history import Form, History
from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BernoulliLikelihood, Binary


class Kind(NamedTuple):
    """Histories of these `forms` whose likelihood is one of `rewards`, and not of `unless`."""

    forms: Form
    rewards: type[Likelihood] = Likelihood
    unless: tuple[type[Likelihood], ...] = ()

    @classmethod
    def of(cls, history: History, likelihood: Likelihood) -> Kind:
        """The kind of exactly this history."""
        return cls(history.form, type(likelihood))

    def covers(self, kind: Kind) -> bool:
        """Whether the kind of one history is among these."""
        is_wanted = kind.forms in self.forms and issubclass(kind.rewards, self.rewards)
        return is_wanted and not issubclass(kind.rewards, self.unless)

    def __str__(self) -> str:
        return f"{self.forms.name}".lower().replace("_", " ") + f" ({self.rewards.description})"


NOTHING, ANYTHING = Kind(Form(0)), Kind(~Form(0))
TASKS = Kind(Form.TASKS)
ITEMS = Kind(Form.ITEMS | Form.ITEMS_WITH_CONTEXTS)
CONTEXTS, NO_CONTEXTS = Kind(Form.ITEMS_WITH_CONTEXTS), Kind(Form.TASKS | Form.ITEMS)
VISITORS = Kind(Form.ITEMS_WITH_VISITORS)
WITH_VISITORS = Kind(CONTEXTS.forms | VISITORS.forms)
BINARY_ITEMS = Kind(ITEMS.forms, BernoulliLikelihood)
REAL_TASKS, REAL_ITEMS = (Kind(form, unless=(Binary,)) for form in (Form.TASKS, Form.ITEMS))
