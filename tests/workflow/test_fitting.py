"""`fit` learns from every row, and `compare` never tests a model on one that it learned from."""

import ast
import dataclasses
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI


def drifting():
    """The second arm was the worse for sixty days, and the better for the last twenty."""
    means = np.where(np.arange(80)[:, None] < 60, [11, 10], [10, 11])
    noise = np.random.default_rng(0).normal(0, 0.1, (80, 2))
    return jb.TaskTable.from_arrays(means + noise, ["old", "new"], time=np.arange(80))


def items(count, **described):
    random = np.random.default_rng(1)
    return jb.ItemTable.from_arrays(
        random.binomial(500, random.beta(4, 36, count)), [500] * count, **described
    )


def test_the_newest_rows_are_learned_from():
    model = jb.fit(drifting(), noise_std=1, half_life=5, train_steps=200)
    assert len(model.trained_on) == 80
    assert jb.Bandit(model, seed=0).summary()[1]["p_best"] > 0.8


def test_a_few_items_are_enough_to_fit_and_to_compare():
    assert len(jb.fit(items(30), "beta").trained_on) == 30
    assert len(jb.fit(items(30), "beta", play_groups=True).trained_on) == 30
    comparison = jb.compare(items(30), ["even_split"], horizon=8, runs=2)
    assert "Every run plays the same 8 held-out items." in comparison.notes


@pytest.mark.parametrize("kind", ["gaussian_mixture", "full_gaussian", "diagonal_gaussian"])
def test_a_fit_without_a_network_counts_the_validation_tasks(kind):
    table = jb.TaskTable.from_arrays(np.random.default_rng(0).normal(size=(18, 2)))
    beliefs = jb.Bandit(jb.fit(table, kind, noise_std=1)).summary()
    # Independent arms also count one imagined task, at the mean of all the cells.
    imagined = [np.full(2, table.means.mean())] * (kind == "diagonal_gaussian")
    expected = np.vstack([table.means, *imagined]).mean(axis=0)
    expected = np.asarray(expected)
    if kind == "gaussian_mixture":  # The guard's doubt draws each arm towards the average.
        expected = expected + 0.02 / 1.02 * (expected.mean() - expected)
    assert_allclose([row["mean"] for row in beliefs], expected, atol=1e-4)


def test_a_network_learns_what_only_its_validation_items_show():
    random, group = np.random.default_rng(0), np.arange(600)
    is_validation = jb.ItemHistory.of(group * 0, group + 1).in_validation()
    size, is_rare = random.normal(size=600), is_validation & (group % 3 == 0)
    clicks = random.binomial(400, special.expit(size - 2 + 2 * is_rare))
    table = jb.ItemTable.from_arrays(clicks, [400] * 600, {"size": size, "rare": is_rare})
    bandit = jb.Bandit(jb.fit(table, train_steps=500), {"new": {"size": 0, "rare": 1}})
    assert bandit.summary()[0]["mean"] > 0.35  # It is 0.5, and 0.12 for any other item.


def regrets(table, **options):
    comparison = jb.compare(table, ["gts_diag"], horizon=20, runs=10, **options)
    return comparison.results["gts_diag"].regret, " ".join(comparison.notes)


def test_a_model_that_saw_every_row_is_refitted_with_its_settings():
    table, options = (
        drifting(),
        {"noise_std": 1, "half_life": 5, "minimize": True, "pulls_per_cell": 4},
    )
    refitted, notes = regrets(table, model=jb.fit(table, "diagonal_gaussian", **options))
    assert "refitted without the held-out rows" in notes
    assert_array_equal(refitted, regrets(table, **options)[0])


def test_a_model_is_used_as_it_is_on_rows_that_it_never_saw():
    table = drifting()
    model = jb.fit(table, "diagonal_gaussian", noise_std=1, test_fraction=0.25)
    sure_of_new = model.prior.replace(loc=np.array([-9.0, 9.0]))
    played, notes = regrets(table, model=dataclasses.replace(model, prior=sure_of_new))
    assert ("refitted" in notes, played.max()) == (False, 0)
    assert "refitted" in regrets(table, model=model, split=(np.arange(20, 80), np.arange(20)))[1]


def test_a_refit_reads_only_the_models_features():
    model = jb.fit(items(60, features={"a": np.arange(60)}, names=np.arange(60)), "beta")
    wider = items(60, features={"a": np.arange(60), "b": np.ones(60)}, names=np.arange(60))
    assert jb.study_of_table(wider, model=model).encoding.features.names == ["a"]
    with pytest.raises(jb.InputError, match="needs 'a' among the `columns"):
        jb.study_of_table(items(60), model=model)


def test_history_and_held_out_rows_share_nothing():
    study = jb.study_of_table(items(80, group=np.arange(80) // 2))
    assert (len(study.history), len(study.problem.items)) == (60, 20)
    assert not np.intersect1d(study.history.group, study.problem.items.group).size


def test_a_recipe_from_outside_the_package_is_fitted_and_played():
    recipe = jb.PriorRecipe(
        "flat", jb.Kind(jb.Form.ITEMS), lambda inputs: jb.Fitted(jb.BetaPrior())
    )
    model = jb.fit(items(80), recipe, test_fraction=0.25)
    played = jb.compare(items(80), ["thompson", "beta_ts"], model=model, horizon=20, runs=8).results
    assert model.kind == "flat"
    assert_array_equal(played["thompson"].regret, played["beta_ts"].regret)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.fit(drifting()), "give `noise_std`"),
        (lambda: jb.fit(drifting(), noise_std=-1), "`noise_std` must be finite and not negative"),
        (lambda: jb.fit(drifting(), "beta", noise_std=1), "no prior 'beta' for tasks"),
        (lambda: jb.fit(drifting(), likelihood=BERNOULLI), "`likelihood` is for rewards of 0 or 1"),
        (lambda: jb.fit(items(30), noise_std=1), "do not apply to rewards of 0 or 1"),
        (lambda: jb.fit(items(30), half_life=3), "needs `columns.time`"),
        (lambda: jb.fit(items(30), train_steps=0), "`train_steps` must be positive"),
        (lambda: jb.fit("table.csv"), "table.csv: no such file"),
        (lambda: jb.compare(items(30), arms=9), "cannot fill 9 `arms`"),
        (
            lambda: jb.compare(jb.study_of_table(items(30)), minimize=True),
            "`minimize` is for a table",
        ),
    ],
)
def test_errors_name_arguments(call, message):
    with pytest.raises(jb.InputError, match=re.escape(message)):
        call()


def test_no_message_of_the_library_names_a_flag():
    package = Path(jb.__file__).parent
    for path in set(package.rglob("*.py")) - set(package.glob("benchmark/*.py")):
        raised = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Raise)]
        assert not [node.lineno for node in raised if re.search(r"--\w", ast.unparse(node))], path


def test_a_saved_prior_takes_the_noise_that_the_comparison_assumes():
    model = jb.fit(drifting(), "diagonal_gaussian", noise_std=1, test_fraction=0.25)
    saved, _ = regrets(drifting(), model=model, assumed_noise_std=0.01)
    assert_array_equal(saved, regrets(drifting(), noise_std=1, assumed_noise_std=0.01)[0])
    assert not np.array_equal(saved, regrets(drifting(), model=model)[0])


@pytest.mark.parametrize("rival", [lambda test: "control", lambda test: f"winner {test - 1}"])
def test_a_name_that_recurs_does_not_join_tests(rival):
    names = [name for test in range(40) for name in (rival(test), f"winner {test}")]
    clicks = np.repeat(np.arange(40), 2)
    table = jb.ItemTable.from_arrays(clicks, [100] * 80, names=names, group=clicks)
    played = [jb.study_of_table(table, play_groups=True, seed=seed).problem for seed in (0, 1)]
    assert played[0].members.shape == (10, 2)
    assert set(played[0].items.group.tolist()) != set(played[1].items.group.tolist())
    assert (
        not jb.compare(table, ["even_split"], play_groups=True, horizon=4)
        .results["even_split"]
        .regret.any()
    )


def test_single_rewards_are_resampled():
    random = np.random.default_rng(0)
    rewards = random.choice([5.0, 7.0], 2400) + np.repeat(10 * np.arange(60), 40)
    table = jb.ItemTable.from_arrays(
        rewards, np.ones(2400), names=np.repeat(range(60), 40), is_binary=False
    )
    study = jb.study_of_table(table, arms=3)

    def pull(key):
        task = study.problem.sample(key)
        return study.problem.pull(key, task, 1, task.means[1], None), task.means[1]

    drawn, means = map(
        study.encoding.unit.restore, jax.vmap(pull)(jax.random.split(jax.random.key(0), 200))
    )
    assert set((drawn.round(2) % 10).tolist()) == {5, 7}
    assert np.all(np.abs(drawn - means) < 2)


def test_the_level_moves_as_the_historys_did_and_the_default_allows_for_it():
    random, swing = np.random.default_rng(0), np.tile([3.0, 3.0, -3.0, -3.0], 2)
    item, day = (x.ravel() for x in np.meshgrid(np.arange(80), np.repeat(range(8), 3)))
    rewards = random.normal(0, 0.5, 80)[item] + swing[day] + random.normal(0, 0.5, len(item))
    table = jb.ItemTable.from_arrays(
        rewards, np.ones(len(item)), names=item, time=day, is_binary=False
    )
    split = np.arange(40), np.arange(40, 80)
    study = jb.study_of_table(table, split=split, arms=4, moving_level=True, noise_std=0.5)
    assert_allclose(study.problem.levels * study.encoding.unit.scale, swing, atol=0.25)
    blind = jb.Gittins(jb.train_model(study, "gaussian").prior, 400)
    played = jb.compare(
        study, ["gittins_simple"], custom={"blind": blind}, horizon=400, runs=200
    ).results
    assert jb.paired_difference(played["gittins_simple"], played["blind"])[2] < 0
