"""Experiments as people run them: revenue, moving rates, late and failed outcomes, and stopping."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.live.beliefs import DRAWS
from jaxbandits.reproduction import live_tests

ARMS = ["a", "b"]


def means(bandit):
    return np.array([row["mean"] for row in bandit.summary()])


def widths(bandit):
    return np.array([row["high"] - row["low"] for row in bandit.summary()])


def by_arm(decision, column):
    return {row["arm"]: row[column] for row in decision.rows}


@pytest.fixture(scope="module")
def shop():
    return jb.fit(live_tests.shop_table(0, 100, 1000), train_steps=100)


@pytest.fixture
def decide(write):
    def decide(model, log, items=(), columns=None, **options):
        write("log.csv", log)
        bandit = jb.Bandit(model, items, seed=0)
        return jb.decide(bandit, log_file="log.csv", columns=columns, **options)

    return decide


def test_each_arm_learns_its_own_noise():
    table = jb.TaskTable.from_arrays(np.random.default_rng(0).normal(0, 50, (40, 2)), ARMS)
    for kind in ("diagonal_gaussian", "full_gaussian", "gaussian_mixture"):
        bandit = jb.Bandit(jb.fit(table, kind, noise_std=0.3))
        for reward in np.tile([-1, 1], 100):
            bandit.update_totals(ARMS, [3 * reward, 0.1 * reward], 1)
        noise = np.sqrt((2 * 0.3**2 + 200 * np.array([3, 0.1]) ** 2) / 201)
        assert_allclose(widths(bandit), 2 * 1.645 * noise / 200**0.5, rtol=0.01)


@pytest.mark.parametrize("population", [(0.03, 40, 1.0), (0.005, 250, 0.7)])
def test_equal_arms_with_skewed_revenue_seldom_show_a_winner(shop, population, assert_mean):
    assert isinstance(shop.encoding.likelihood, jb.Revenue)
    outcomes = live_tests.equal_arms(
        0, shop, live_tests.visits_to_shop(1, *population), 10_000, 200
    )
    assert outcomes[:, 0].mean() < 0.05 + 4.5 * (0.05 * 0.95 / 200) ** 0.5
    assert_mean(outcomes[:, 1], 0.9)


@pytest.mark.parametrize("huge", [4000, 400_000])
def test_one_huge_order_does_not_take_the_next_batch(shop, huge):
    sizes = np.random.default_rng(0).lognormal(3.2, 1, 120)
    bandit = jb.Bandit(shop, ARMS, seed=0)
    rewards = np.r_[sizes, np.zeros(2880), huge, sizes[:70], np.zeros(2929)]
    bandit.update_totals(["a"] * 3000 + ["b"] * 3000, rewards, 1)
    assert bandit.choose_batch(1000).get("b", 0) < 500


def test_totals_are_as_sure_as_what_comes_with_them(shop):
    visits = live_tests.visits_to_shop(0, 0.03, 40, 1.0)[:40_000].reshape(20, -1)
    totals, orders, squares = visits.sum(axis=1), (visits > 0).sum(axis=1), (visits**2).sum(axis=1)

    def width(*rows, **more):
        bandit = jb.Bandit(shop, ["a"])
        bandit.update_totals(["a"] * len(rows[0]), *rows, **more)
        return widths(bandit)[0]

    exact = 2 * 1.645 * visits.std() / visits.size**0.5
    assert width(visits.ravel(), 1) == pytest.approx(exact, rel=0.2)
    for more in ({"orders": orders}, {"squares": squares}, {"orders": orders, "squares": squares}):
        assert width(totals, 2000, **more) == pytest.approx(exact, rel=0.2)
    assert 0.8 * exact < width(totals, 2000) < 2 * exact
    assert width([totals.sum()], 40_000) > 4 * exact


def test_costs_are_revenue_in_reverse():
    costs = jb.Bandit(
        jb.fit(live_tests.shop_table(0, 100, 1000), minimize=True, train_steps=25), ARMS
    )
    visits = live_tests.visits_to_shop(0, 0.03, 40, 1.0)[:50_000]
    costs.update_totals(["a"] * 50_000 + ["b"] * 50_000, np.r_[2 * visits, visits], 1)
    assert_allclose(means(costs), [2 * visits.mean(), visits.mean()], rtol=0.05)
    assert costs.choose() == "b"


# The base rate halves on the second day, when b gets most of the traffic. It leads on both.
DAYS = [[("a", 1800, 9000), ("b", 230, 1000)], [("a", 100, 1000), ("b", 1035, 9000)]]


@pytest.mark.parametrize("how", ["times", "order", "arm by arm"])
def test_arms_are_compared_within_periods(beta_model, how):
    bandit = jb.Bandit(beta_model, ARMS, seed=0)
    for day, rows in enumerate(DAYS):
        for part in [[row] for row in rows] if how == "arm by arm" else [rows]:
            bandit.update_totals(*zip(*part, strict=True), times=day if how == "times" else None)
    assert bandit.summary()[1]["p_best"] > 0.95
    assert means(bandit)[1] / means(bandit)[0] == pytest.approx(1.15, abs=0.04)
    assert bandit.choose_batch(100)["b"] > 80


def test_single_rewards_find_their_periods_by_their_order(beta_model):
    bandit, random = jb.Bandit(beta_model, ARMS, seed=0), np.random.default_rng(0)
    for level, share_of_b in ((0.6, 0.1), (0.15, 0.9)):
        for is_b in random.random(3000) < share_of_b:
            bandit.update(ARMS[int(is_b)], random.random() < level * (1.3 if is_b else 1))
    assert bandit.summary()[1]["p_best"] > 0.95


def test_a_logs_dates_are_used_without_being_named(decide, beta_model):
    rows = [(f"2025-03-0{day + 1}", *row) for day, rows in enumerate(DAYS) for row in rows]
    log = [("when", "item", "clicks", "views"), *rows]
    assert by_arm(decide(beta_model, log), "p_best")["b"] > 0.95
    assert by_arm(decide(beta_model, log, columns=jb.Columns(time="")), "p_best")["b"] < 0.05


def visits(arm, day, orders, blanks):
    return [(arm, day, 1)] * orders + [(arm, day, "")] * blanks


def test_a_visit_with_no_order_is_pending_within_the_window_and_0_after(decide, beta_model):
    log = [
        ("item", "day", "order"),
        *visits("a", 1, 30, 70),
        *visits("a", 9, 5, 45),
        *visits("b", 10, 9, 1),
    ]
    decision = decide(beta_model, log, columns=jb.Columns(reward="order"), conversion_window=7)
    assert (by_arm(decision, "pulls"), by_arm(decision, "pending")) == (
        {"a": 100, "b": 0},
        {"a": 50, "b": 10},
    )
    assert by_arm(decision, "mean") == pytest.approx({"a": 0.25, "b": 0.2})


def test_successes_alone_do_not_make_a_winner(decide, beta_model, shop):
    log = [("item", "day", "order"), *visits("a", 1, 40, 900), ("b", 1, 0), *visits("b", 1, 1, 0)]
    for model in (beta_model, shop):
        decision = decide(model, log, columns=jb.Columns(arm="item", reward="order"))
        assert (by_arm(decision, "pulls")["a"], by_arm(decision, "pending")["a"]) == (0, 940)
        assert "Only the successes of 'a'" in decision.render("text")


@pytest.mark.parametrize("is_reported", [True, False])
def test_an_arm_that_gives_nothing_is_soon_dropped(gaussian_model, is_reported):
    model = dataclasses.replace(
        gaussian_model, prior=gaussian_model.prior.replace(loc=np.array([1.0, 0, 0]))
    )
    counts = []
    for seed in range(10):
        bandit, chosen = jb.Bandit(model, horizon=60, seed=seed), []
        for _ in range(60):
            chosen.append(bandit.choose())
            if chosen[-1] != "a":
                bandit.update(chosen[-1], 9)
            elif is_reported:
                bandit.fail("a")
        counts.append(chosen.count("a"))
    assert max(counts) == 2 if is_reported else np.mean(counts) < 5


def test_a_late_answer_or_a_cancelled_pull_brings_an_arm_back(gaussian_model):
    model = dataclasses.replace(
        gaussian_model, prior=gaussian_model.prior.replace(loc=np.array([9.0, 0, 0]))
    )
    for settle in (lambda b: b.update("a", 28), lambda b: b.cancel("a", 3)):
        bandit = jb.Bandit(model, seed=0)
        assert [bandit.choose() for _ in range(3)] == ["a"] * 3
        bandit.update(bandit.choose(["b"]), 10)
        assert bandit.choose() != "a"
        settle(bandit)
        assert bandit.choose() == "a"
    with pytest.raises(jb.InputError, match="does not have 2 pulls pending"):
        bandit.cancel("a", 2)


@pytest.mark.parametrize("cell", ["FAILED", ""])
def test_a_log_shows_an_arm_that_gives_nothing(decide, gaussian_model, cell):
    decision = decide(
        gaussian_model, [("arm", "reward"), *[("a", cell), ("b", 2), ("c", 1)] * 3], batch_size=50
    )
    assert "a" not in decision.pulls
    assert by_arm(decision, "failed" if cell else "pending")["a"] == 3


def test_the_verdict_and_the_lift_match_the_posteriors(decide, beta_model):
    random, log = np.random.default_rng(0), "item,clicks,views\na,180,900\nb,230,900\n"
    a, b = random.beta(200, 800, 10**6), random.beta(250, 750, 10**6)
    decision = decide(beta_model, log, control="a", tolerance=0.01)
    row, loss = next(row for row in decision.rows if row["arm"] == "b"), np.maximum(b - a, 0)
    assert by_arm(decision, "loss")["a"] == pytest.approx(
        loss.mean(), abs=4.5 * loss.std() / DRAWS**0.5
    )
    assert_allclose(
        [row["lift_low"], row["lift"], row["lift_high"]],
        np.quantile(b / a - 1, [0.05, 0.5, 0.95]),
        atol=0.025,
    )
    assert decision.render("text").endswith("stop, and keep b\n")
    assert json.loads(decision.render("json"))["verdict"] == "stop, and keep b"
    assert decision.render("csv").splitlines()[0].endswith("loss,lift,lift_low,lift_high,verdict")
    assert decide(beta_model, log.replace("230", "181"), tolerance=0.01).verdict == "go on"


@pytest.mark.parametrize("kind", ["beta", "best", "tasks"])
@pytest.mark.parametrize(("is_near_1", "minimize"), [(False, False), (False, True), (True, False)])
def test_rates_near_0_and_near_1(kind, is_near_1, minimize):
    random, trials = np.random.default_rng(0), 10**9
    events = random.poisson(random.gamma(8, 25, (60, 2)))
    logged = np.array([15_000, 25_000])
    past, logged = (trials - events, 100 * trials - logged) if is_near_1 else (events, logged)
    if kind == "tasks":
        table = jb.TaskTable.from_arrays(past / trials, ARMS, counts=trials, is_binary=True)
        bandit = jb.Bandit(jb.fit(table, minimize=minimize, train_steps=2), seed=0)
    else:
        table = jb.ItemTable.from_arrays(past.ravel(), np.full(120, trials))
        bandit = jb.Bandit(jb.fit(table, kind, minimize=minimize, train_steps=25), ARMS, seed=0)
    assert_allclose(np.abs(is_near_1 - means(bandit)), 2e-7, rtol=0.25)
    bandit.update_totals(ARMS, logged, 100 * trials)
    assert_allclose(np.abs(is_near_1 - means(bandit)), [1.5e-7, 2.5e-7], rtol=0.005)
    assert_allclose(widths(bandit), 2 * 1.645 * np.sqrt([15_000, 25_000]) / 1e11, rtol=0.05)
    better = "a" if is_near_1 or minimize else "b"
    assert (bandit.choose(), max(bandit.summary(), key=lambda row: row["p_best"])["arm"]) == (
        better,
        better,
    )


def test_a_logs_trials_and_its_task_in_any_case_are_used(decide, gaussian_model):
    log = "Shop,arm,reward,Trials\nLeeds,a,15,4\nleeds,a,15,12\nYork,b,0,9\n"
    decision = decide(gaussian_model, log, task="LEEDS")
    assert by_arm(decision, "pulls") == {"a": 16, "b": 0, "c": 0}


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("arm,reward,visitors\na,15,4\n", "'visitors' may count the trials"),
        ("store,arm,reward\nx,a,15\ny,a,9\n", "column 'store' holds 2 tasks"),
        ("arm,reward,trials\na,9000,1000\nb,11000,1000\n", "only if it holds totals"),
        ("arm,reward,from,to\na,9,2025-01-01,2025-01-02\n", "all hold times"),
        ("arm,reward,when\na,9,03/04/2025\n", "not an unambiguous time"),
    ],
)
def test_a_column_that_would_change_the_answer_stops_the_decision(
    decide, gaussian_model, log, message
):
    with pytest.raises(jb.InputError, match=message):
        decide(gaussian_model, log)
