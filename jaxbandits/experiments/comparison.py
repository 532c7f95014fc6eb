"""The main job: learn priors from a study's history, and play policies on its held-out problem."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbandits import plotting
from jaxbandits.data import reports
from jaxbandits.data.model_file import Model
from jaxbandits.errors import InputError
from jaxbandits.experiments import catalog
from jaxbandits.experiments.learning import PriorStore
from jaxbandits.experiments.seeds import named_key
from jaxbandits.experiments.study import Study
from jaxbandits.experiments.summaries import curve_rows, summary_rows
from jaxbandits.policy import Policy
from jaxbandits.progress import ProgressFactory, all_silent
from jaxbandits.simulation import Results, check_size, simulate


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`.

    Attributes:
        results: By policy. Regrets are in the user's unit.
        left_out: Default policies that were not run, with the reason.
    """

    results: Mapping[str, Results]
    left_out: Mapping[str, str]

    def summary(self) -> list[dict[str, Any]]:
        """A row per policy."""
        return summary_rows(self.results)

    def text(self) -> str:
        """The table to print, best policy first."""
        shown = ("policy", "regret", "stderr", "seconds", "simple_regret", "success_rate")
        rows = sorted(self.summary(), key=lambda row: row["regret"])
        table = reports.text_table([{name: row[name] for name in shown} for row in rows])
        notes = [f"{name} was left out: {reason}." for name, reason in self.left_out.items()]
        return "\n".join([table, *notes])

    def files(self, title: str, settings: Mapping[str, Any]) -> dict[str, bytes]:
        """The contents of the result files, by name."""
        runs = len(next(iter(self.results.values())).regret)
        figure, (panel,) = plotting.panels(size=(7.0, 5.0))
        plotting.plot_regret(panel, self.results, f"{title}: {runs:,} runs, ± 1 standard error")
        return {
            "summary.csv": reports.csv_bytes(self.summary()),
            "curves.csv": reports.csv_bytes(curve_rows(self.results)),
            "regret.png": plotting.png_bytes(figure),
            "settings.json": reports.settings_bytes({**settings, "policies": list(self.results)}),
        }


def compare(
    study: Study,
    policies: Sequence[str] | None = None,
    *,
    horizon: int = 1000,
    runs: int = 100,
    seed: int = 0,
    model: Model | None = None,
    custom: Mapping[str, Policy] | None = None,
    train_steps: int | None = None,
    progress: ProgressFactory = all_silent,
) -> Comparison:
    """Plays policies on the same held-out tasks and reward draws.

    Args:
        study: From `study_of_problem` or `study_of_table`.
        policies: Names from the catalogue; by default those that suit and finish in minutes.
        horizon: Rounds per run.
        runs: Runs per policy.
        seed: For training and for the runs.
        model: A saved prior, used instead of training one of its kind.
        custom: Your own policies, by name. They see rewards in the study's standard unit.
        train_steps: See `train_model`.
        progress: Opens a progress report.
    """
    check_size(horizon, runs)
    left_out: dict[str, str] = {}
    if policies is None:
        policies, left_out = catalog.default_policies(study, horizon * runs)
        if model is not None and not _users_of(model, policies, study):
            policies = [*_users_of(model, list(catalog.POLICIES), study)[:1], *policies]
            left_out.pop(policies[0], None)
    names = [*policies, *(custom or {})]
    if not names or len(set(names)) < len(names):
        raise InputError(f"name at least one policy, and none twice, not: {', '.join(names)}")
    recipes = {name: catalog.recipe_for(name, study) for name in policies}
    priors = PriorStore(study, model, seed=seed, train_steps=train_steps, progress=progress)
    if model is not None and not _users_of(model, policies, study):
        raise InputError(f"none of these policies uses the saved prior, which is {model.kind!r}")

    built = {}
    for name, recipe in recipes.items():
        kind = recipe.priors[study.kind]
        built[name] = recipe.build(catalog.Parts(kind and priors[kind], study, horizon))
    key, scale = named_key(seed, "test"), study.encoding.unit.scale
    results = {
        name: simulate(
            key, policy, study.problem, horizon=horizon, runs=runs, progress=progress(name)
        ).scaled(scale)
        for name, policy in {**built, **(custom or {})}.items()
    }
    return Comparison(results, left_out)


def _users_of(model: Model, policies: Sequence[str], study: Study) -> list[str]:
    return [name for name in policies if catalog.POLICIES[name].priors.get(study.kind) == model.kind]
