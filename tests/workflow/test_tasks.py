"""From a table of tasks: folds, features, penalties, the goal, and the choice of the default."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.data.splits import folds_of

IDS = [f"t{i}" for i in range(120)]


def errors(seed=0):
    random = np.random.default_rng(seed)
    side = random.choice([-1, 1], (120, 1))
    return 0.3 + 0.08 * side * [1, 1, 1, -1, -1, -1] + random.normal(0, 0.02, (120, 6)), side[:, 0]


def table_of(means, **options):
    return jb.TaskTable.from_arrays(means, list("abcdef"), names=IDS, **options)


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_every_group_out_once_and_are_of_about_equal_size(seed):
    group = np.random.default_rng(seed).integers(25, size=120)
    folds = folds_of(table_of(errors()[0], group=group), 4, seed)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(120))
    for past, held_out in folds:
        assert len(past) + len(held_out) == 120
        assert not set(group[past]) & set(group[held_out])
        assert abs(len(held_out) - 30) <= np.bincount(group).max()


def test_folds_are_refused_where_they_cannot_work():
    with pytest.raises(jb.InputError, match="between 2 and the table's 3 groups"):
        jb.compare(table_of(errors()[0], group=np.arange(120) % 3), noise_std=1, folds=4)
    with pytest.raises(jb.InputError, match="learn from the future"):
        jb.compare(table_of(errors()[0], time=np.arange(120)), noise_std=1, folds=3)


def test_exact_trials_are_judged_by_the_arm_that_is_kept():
    table = table_of(errors()[0], group=np.arange(120) % 12)
    comparison = jb.compare(table, noise_std=0, minimize=True, horizon=3, folds=2, runs=60)
    gaps = {row["policy"]: row["simple_regret"] for row in comparison.summary()}
    assert list(gaps) == ["search", "portfolio", "even_split"]
    assert gaps["search"] < gaps["even_split"]
    assert len(np.unique(comparison.results["search"].sources)) == 12
    assert comparison.text().split()[:2] == ["policy", "simple_regret"]


@pytest.mark.parametrize(("penalty", "count"), [(1e6, 3), (999, 60)])
def test_penalties_do_not_spoil_the_other_cells(penalty, count):
    means = errors()[0]
    spoiled = means.copy()
    spoiled[np.arange(count), np.arange(count) % 6] = penalty
    clean, study = (
        jb.study_of_table(table_of(values), noise_std=0.02, minimize=True, test_fraction=0)
        for values in (means, spoiled)
    )
    assert f"Counted {count} values that look like penalties" in study.notes[-1]
    assert study.encoding.unit.scale < 3 * clean.encoding.unit.scale
    restored = study.encoding.unit.restore(study.history.means)
    assert_allclose(restored[spoiled < 1], means[spoiled < 1], atol=1e-6)
    assert restored[spoiled > 1].min() > means.max()
    assert clean.encoding.unit.is_penalty(np.array([penalty, 1.0])).tolist() == [True, False]


def test_a_long_tail_and_a_rare_prize_are_no_penalties():
    random = np.random.default_rng(0)
    prizes = random.normal(0, 0.001, (120, 6)) + np.eye(120, 6)
    for means, minimize in ((random.lognormal(0, 1.5, (120, 6)), True), (prizes, False)):
        assert not jb.study_of_table(table_of(means), noise_std=1, minimize=minimize).notes


def test_task_features_are_matched_by_id(tmp_path):
    means, side = errors()
    lines = [
        f"{name.upper()},{'up' if sign > 0 else 'down'}"
        for name, sign in zip(IDS, side, strict=True)
    ]
    (path := tmp_path / "features.csv").write_text("\n".join(["task,kind", *lines[:0:-1]]))
    options = {"noise_std": 0.02, "task_features": path, "test_fraction": 0}
    study = jb.study_of_table(table_of(means), **options)
    assert "1 tasks have no features, such as 't0'." in study.notes
    assert abs(np.corrcoef(study.history.features[1:, 0], side[1:])[0, 1]) > 0.999
    assert jb.train_model(study, "neighbours").prior.prior.hints is not None
    path.write_text("task,kind\nother,up\n")
    with pytest.raises(jb.InputError, match="describes none of the tasks"):
        jb.study_of_table(table_of(means), **options)


def test_kappa_falls_where_the_usual_one_clearly_explores_too_much(tmp_path):
    """One arm is safe, and the noise hides for longer than a run lasts which others beat it."""
    random = np.random.default_rng(0)
    means = np.column_stack([np.ones(300), random.normal(0, 0.7, (300, 11))])
    model = jb.fit(jb.TaskTable.from_arrays(means), noise_std=20, horizon=100)
    jb.save_model(tmp_path / "prior", model)
    assert (
        jb.load_model(tmp_path / "prior").description()[0]
        == "The prior is neighbours, with kappa 0.4."
    )
    assert model.examples is None
