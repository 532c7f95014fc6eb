"""Deciding for each visitor, beside the peers: mistakes on labelled tables, and time."""

import csv
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark.baselines import vowpal
from jaxbandits.benchmark.timing import Case, Timing, fastest, timed
from jaxbandits.data.visitors import VisitorTable
from jaxbandits.problems.visitors import Visitors
from jaxbandits.reproduction.contexts import labelled_study, labelled_tables, linear_settings
from jaxbandits.rules.contextual import LinUCB
from jaxbandits.workflow.learner import Learner

ARMS, _COLUMNS, _ROUNDS = 7, 9, 5000
_ROUNDS_IN_ALL, _MOST_RUNS = 15_000, 32
_KEY_SEED, _WARM_UP = 0, 1000
_BY = "Vowpal Wabbit"


def made_up(folder: Path) -> Path:
    """A labelled table: each label holds the visitors nearest to any of its three centres."""
    random, path = np.random.default_rng(0), folder / "made_up.csv"
    visitors, centres = (random.normal(size=(n, _COLUMNS)).round(3) for n in (_ROUNDS, 3 * ARMS))
    labels = np.linalg.norm(visitors[:, None] - centres, axis=2).argmin(axis=1) % ARMS
    with path.open("w", newline="") as file:
        csv.writer(file).writerow([*(f"x{i}" for i in range(_COLUMNS)), "label"])
        csv.writer(file).writerows([*x, f"arm{y}"] for x, y in zip(visitors, labels, strict=True))
    return path


def _rounds(problem: jb.Problem) -> int:
    assert isinstance(problem, Visitors)
    return min(_ROUNDS, len(problem.visitors))


def _runs(problem: jb.Problem) -> int:
    """A short table is played more often, since its mistakes vary more."""
    return min(_ROUNDS_IN_ALL // _rounds(problem), _MOST_RUNS)


def _stream(problem: jb.Problem, run: int) -> tuple[np.ndarray, np.ndarray]:
    """The very visitors and rewards that `simulate` gives this run."""
    keys = jb.run_keys(jax.random.key(_KEY_SEED), run)
    for_round = partial(problem.for_round, keys.contexts, task=problem.sample(keys.task))
    tasks = jax.vmap(for_round)(jnp.arange(_rounds(problem)))
    return np.asarray(tasks.arms.visitor), np.asarray(tasks.means)


def our_mistakes(path: Path) -> Timing:
    """Of `gittins`, per round."""
    study = labelled_study(path)
    rounds, runs = _rounds(study.problem), _runs(study.problem)
    policy = study.policy("gittins", Learner(study.history, study.likelihood), rounds)
    made = jb.simulate(jax.random.key(_KEY_SEED), policy, study.problem, horizon=rounds, runs=runs)
    return Timing(made.seconds / (runs * rounds), made.compile_seconds, made.regret[:, -1])


def their_mistakes(path: Path) -> Timing:
    """At the setting that does best on one further run."""
    problem = labelled_study(path).problem
    rounds, runs = _rounds(problem), _runs(problem)
    *streams, trial = (_stream(problem, run) for run in range(runs + 1))
    best = min(vowpal.SETTINGS, key=lambda setting: vowpal.mistakes(setting, *trial, runs))
    seconds, made = timed(lambda: [vowpal.mistakes(best, *s, run) for run, s in enumerate(streams)])
    return Timing(seconds / (runs * rounds), regret=np.array(made))


def linear_mistakes(path: Path) -> Timing:
    """Of LinUCB, at the setting that does best on these very runs."""
    problem = labelled_study(path).problem
    assert isinstance(problem, Visitors)
    rounds, runs = _rounds(problem), _runs(problem)
    settings = linear_settings(LinUCB, problem.visitors.shape[1])
    tried = jb.sweep(jax.random.key(_KEY_SEED), settings, problem, horizon=rounds, runs=runs)
    best = min(tried, key=lambda each: each.regret[:, -1].mean())
    return Timing(best.seconds / (runs * rounds), regret=best.regret[:, -1])


def our_batch(path: Path) -> Timing:
    """`Bandit.choose_each`, from raw columns to names, after some rewards."""
    table = jb.read_table(path, jb.Columns(label="label"))
    assert isinstance(table, VisitorTable)
    assert table.rows is not None
    bandit, labels = (
        jb.Bandit(jb.fit(table), table.names.tolist(), seed=0),
        table.names[table.rows.owner],
    )
    first = {name: column[:_WARM_UP] for name, column in table.visitors.items()}
    compile_seconds, arms = timed(lambda: bandit.choose_each(first))
    bandit.update_totals(arms, labels[:_WARM_UP] == arms, 1, contexts=first)
    seconds, _ = fastest(lambda: timed(lambda: bandit.choose_each(table.visitors)))
    return Timing(seconds / len(labels), compile_seconds)


def their_batch(path: Path) -> Timing:
    """From encoded visitors to arms, after as many rewards. It has no call for a batch."""
    visitors, cells = _stream(labelled_study(path).problem, 0)
    learner = vowpal.Learner(vowpal.SETTINGS[1], cells.shape[1], 0)
    for line, row in zip(vowpal.lines_of(visitors[:_WARM_UP]), cells.tolist(), strict=False):
        learner.play(line, row.__getitem__)
    seconds, _ = fastest(
        lambda: timed(lambda: list(map(learner.choose, vowpal.lines_of(visitors))))
    )
    return Timing(seconds / len(visitors))


def _mistake_cases(name: str, path: Path) -> list[Case]:
    ours = Case(
        f"mistakes on {name}", f"up to {_ROUNDS:,} rounds", "round", partial(our_mistakes, path)
    )
    peers = {_BY: their_mistakes, "LinUCB": linear_mistakes}
    return [ours, *(ours._replace(measure=partial(f, path), by=by) for by, f in peers.items())]


def cases(folder: Path) -> list[Case]:
    """On a made-up table."""
    path = made_up(folder)
    size = f"{ARMS} arms, {_COLUMNS} columns, {_ROUNDS:,} visitors"
    ours = Case("a batch of visitors", size, "decision", partial(our_batch, path))
    theirs = ours._replace(measure=partial(their_batch, path), by=_BY)
    return [ours, theirs, *_mistake_cases("a made-up table", path)]


def table_cases(data: Path) -> list[Case]:
    """On the labelled tables under this folder."""
    return [case for pair in labelled_tables(data).items() for case in _mistake_cases(*pair)]
