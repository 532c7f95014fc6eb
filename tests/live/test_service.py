"""A bandit that is kept: saved, copied, merged, shared by threads, and given Python's values."""

import copy
import datetime
import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.live import steps

ARMS = ["a", "b", "c"]


def column(bandit, name):
    return [row[name] for row in sorted(bandit.summary(), key=lambda row: row["arm"])]


def through_a_file(bandit):
    bandit.save("state")
    return jb.Bandit.load("state", bandit.model)


COPIES = [copy.copy, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b)), through_a_file]


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_has_everything_and_shares_nothing(write, beta_model, copied):
    bandit = jb.Bandit(beta_model, ARMS, horizon=np.int64(900), half_life=5, seed=3)
    bandit.update_totals(["a", "b"], [30, 20], 100, times=[0, 5])
    bandit.fail("c")
    bandit.choose_batch(7)
    twin = copied(bandit)
    assert twin.summary() == bandit.summary()
    assert [twin.choose() for _ in range(20)] == [bandit.choose() for _ in range(20)]
    before = bandit.summary()
    twin.update("a", 1, time=10)
    twin.add_items(["d"])
    assert bandit.summary() == before
    assert column(twin, "mean")[0] == pytest.approx((20 + 7.5 + 1) / (100 + 25 + 1))


@pytest.mark.parametrize("copied", COPIES)
def test_copies_of_an_unseeded_bandit_draw_for_themselves(write, beta_model, copied):
    bandit = jb.Bandit(beta_model, ARMS)
    for _ in range(20):  # Some more are now chosen ahead.
        bandit.choose()
    twins = [copied(bandit), copied(bandit), bandit]
    assert len({tuple(twin.choose() for _ in range(30)) for twin in twins}) == 3


def test_a_seed_that_is_reused_as_the_log_grows_draws_anew(beta_model):
    def choice(answered, pending):
        bandit = jb.Bandit(beta_model, ARMS, rule="thompson", seed=0)
        bandit.update_totals(ARMS, answered, 5 * answered)
        bandit.add_pending({"a": pending})
        return bandit.choose()

    assert {choice(count, 0) for count in range(30)} == set(ARMS)
    assert {choice(1, count) for count in range(30)} == set(ARMS)


@pytest.mark.parametrize("half_life", [None, 40])
@pytest.mark.parametrize("seed", range(10))
def test_merging_in_any_order_counts_each_reward_once(write, beta_model, seed, half_life):
    random, first = (
        np.random.default_rng(seed),
        jb.Bandit(beta_model, ARMS, half_life=half_life, seed=seed),
    )
    first.update_totals(["a"], [10], [50], times=[0])
    workers, rows = [copy.copy(first) for _ in range(3)], [("a", 10, 50, 0)]
    awaited = []
    for time in range(80):
        index, other = random.integers(3, size=2)
        worker, action = workers[index], random.integers(5)
        if action == 0:
            worker.merge(workers[other])
        elif action == 1:
            workers[index] = through_a_file(worker)
        elif action == 2 and awaited:  # Any worker may get it.
            rows.append((awaited.pop(0), int(random.random() < 0.2), 1, time))
            worker.update(*rows[-1][:2], time=time)
        else:
            awaited.append(worker.choose())
    first.merge(*workers, *workers)
    arms, successes, trials, times = map(np.array, zip(*rows, strict=True))
    weights = (arms == np.array(ARMS)[:, None]) * 0.5 ** (
        (max(times) - times) / (half_life or np.inf)
    )
    assert column(first, "pulls") == [trials[arms == arm].sum() for arm in ARMS]
    assert column(first, "pending") == [awaited.count(arm) for arm in ARMS]
    assert_allclose(
        column(first, "mean"), (20 + weights @ successes) / (100 + weights @ trials), 1e-5
    )


def test_merging_brings_items_and_periods(write, beta_model):
    """By day b leads, although it had its traffic at night and so trails in all."""
    day, night = jb.Bandit(beta_model, ["a", "b"]), jb.Bandit(beta_model, ["c", "b", "a"])
    day.update_totals(["a", "b"], [2700, 340], [9000, 1000], times=0)
    night.update_totals(["a", "b"], [100, 1080], [1000, 9000], times=1)
    night.save("night")
    day.merge("night")
    assert day.arms == ARMS
    assert day.summary(["a", "b"])[1]["p_best"] > 0.95


def test_evidence_of_another_kind_or_a_damaged_file_is_refused(write, beta_model, gaussian_model):
    bandit = jb.Bandit(beta_model, ARMS)
    bandit.save("state")
    jb.save_model("model", beta_model)
    content = Path("state").read_bytes()
    Path("cut").write_bytes(content[:-9])
    Path("flipped").write_bytes(content[:-1] + b"\x01")
    Path("newer").write_bytes(content.replace(b'"format_version":"1"', b'"format_version":"9"'))
    for other, message in [
        (jb.Bandit(gaussian_model), "another model"),
        (jb.Bandit(beta_model, half_life=2), "`half_life`"),
        ("model", "not a jaxbandits bandit"),
        ("cut", "truncated"),
        ("flipped", "damaged"),
        ("newer", "newer"),
    ]:
        with pytest.raises(jb.InputError, match=message):
            bandit.merge(other)


def test_a_log_counts_once_however_often_it_is_read_and_as_it_grows(write, beta_model):
    bandit, log = jb.Bandit(beta_model, ARMS), "item,clicks,views\na,5,100\n"

    def read(name, text, by=bandit):
        write(name, text)
        rows = sorted(jb.decide(by, log_file=name).rows, key=lambda row: row["arm"])
        return [(row["pulls"], row["pending"]) for row in rows]

    bandit.update("c", 1)
    for name in ("log.csv", "./log.csv", "copy.csv", "log.csv"):
        assert read(name, log + "b,,10\n") == [(100, 0), (0, 10), (1, 0)]
    worker = copy.copy(bandit)
    assert bandit.choose(["c"]) == "c"
    for reader in (bandit, worker):
        assert read("log.csv", log + "b,2,10\nc,0,1\n", reader) == [(100, 0), (10, 0), (2, 0)]
    bandit.merge(worker)
    assert read("other.csv", log) == [(200, 0), (10, 0), (2, 0)]
    with pytest.raises(jb.InputError, match="more than"):
        read("log.csv", log + "d,3,2\n")
    assert column(bandit, "pulls") == [200, 10, 2]


def test_threads_lose_nothing(beta_model):
    bandit = jb.Bandit(beta_model, ARMS)

    def work(name):
        bandit.add_items([name])
        for _ in range(10):
            for arm in [bandit.choose() for _ in range(10)]:
                bandit.update(arm, False)
            copy.copy(bandit)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, "wxyz"))
    finally:
        sys.setswitchinterval(interval)
    assert (sum(column(bandit, "pulls")), sum(column(bandit, "pending"))) == (400, 0)


@pytest.mark.parametrize("rule", ["gittins", "thompson"])
def test_choices_made_ahead_are_those_of_single_calls(beta_model, monkeypatch, rule):
    def play():
        bandit = jb.Bandit(beta_model, ARMS, rule=rule, horizon=400, seed=1)
        random, chosen = np.random.default_rng(0), []
        for turn in range(8):
            offer = [None, None, ["a", "c"]][turn % 3]
            batch = [bandit.choose(offer) for _ in range(random.integers(20, 60))]
            batch += [bandit.choose(["b", "c"]) for _ in range(3)]
            for arm in batch:
                if arm != "a" or turn < 3:  # Falling silent, it is held back within a batch.
                    bandit.update(arm, random.random() < 0.2)
            bandit.add_items(["d"] * (turn == 4))
            chosen += batch
        return chosen

    calls, split = [], steps.split
    monkeypatch.setattr(steps, "split", lambda *inputs: calls.append(1) or split(*inputs))
    ahead = play()
    assert len(calls) < len(ahead) / 4

    @jax.jit
    def single(packed, last, index, sent):
        turn = steps.Turn.of(sent)
        rule, state, changes = turn.begun(packed, last)
        return turn.choose(rule, state)[None], changes, index  # The rule itself, with no shortcut.

    monkeypatch.setattr(steps, "split", single)
    assert play() == ahead


def test_new_items_and_sizes_of_batches_seldom_compile(beta_model):
    bandit = jb.Bandit(beta_model, ARMS)
    compiled = []
    for size in range(1, 6):
        bandit.add_items([size])
        bandit.choose_batch(7 * size)
        bandit.choose_top(size)
        compiled.append(tuple(step.__wrapped__._cache_size() for step in (steps.split, steps.rank)))
    assert len(set(compiled)) == 1


def test_room_for_more_items_changes_no_choice(beta_model):
    choose, chosen = jax.jit(jb.Gittins(beta_model.prior).choose), set()
    for successes in range(1, 9):
        bandit = jb.Bandit(beta_model, ARMS)
        bandit.update_totals(["a", "b"], [successes, 0], [successes + 8, 5])
        key = steps.key_of(np.zeros(2, np.uint32))
        expected = ARMS[choose(key, bandit.state)]
        assert bandit.choose() == expected
        chosen.add(expected)
    assert len(chosen) > 1


def test_python_values_mean_what_they_do_in_a_file(beta_model):
    bandit = jb.Bandit(beta_model, np.array([7, 8]), half_life=datetime.timedelta(hours=48))
    bandit.add_items(["Low price"])
    noon = np.datetime64("2024-03-01T12", "ns")
    bandit.update(7, np.True_, time=noon)
    bandit.update(np.float64(7), True, time=datetime.datetime(2024, 3, 3, 12))
    bandit.update_totals(np.array([8]), [np.int8(4)], 4, times=noon.astype("M8[s]"))
    bandit.update(" low  PRICE", np.float32(0), time=datetime.date(2024, 3, 3))
    faded = 0.5**0.25
    assert_allclose(column(bandit, "mean"), [21.5 / 101.5, 22 / 102, 20 / (100 + faded)], 1e-5)
    assert bandit.choose([8]) == "8"


def test_results_show_in_a_notebook_and_plot(beta_model):
    names = ["<b>&", r"$\nonsense$"]
    decision = jb.decide(jb.Bandit(beta_model, names))
    shown = decision._repr_html_()
    assert "<td>&lt;b&gt;&amp;</td>" in shown
    assert "<b>" not in shown
    figure = decision.plot()
    figure.draw_without_rendering()
    assert {label.get_text() for label in figure.axes[0].get_yticklabels()} == set(names)


def test_assignments_plot_the_visitors_of_each_arm(write, beta_model):
    write("visitors.csv", [["id"], *([f"v{number}"] for number in range(30))])
    assigned = jb.decide(jb.Bandit(beta_model, ["a", r"$\nonsense$"]), visitors="visitors.csv")
    (panel,) = assigned.plot().axes
    panel.figure.draw_without_rendering()
    names = [label.get_text() for label in panel.get_yticklabels()]
    shown = dict(zip(names, [bar.get_width() for bar in panel.patches], strict=True))
    assert shown == Counter(row["arm"] for row in assigned.rows)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_results_convert_to_a_frame(beta_model, library):
    pytest.importorskip(library)
    bandit = jb.Bandit(beta_model, ARMS)
    bandit.update_totals(ARMS, 1, [1, 2, 3])
    assert np.asarray(bandit.summary().to_frame(library)["pulls"]).tolist() == [1, 2, 3]
    assert np.asarray(jb.decide(bandit).to_frame(library)["next"]).sum() == 1
