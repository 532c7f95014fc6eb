"""What the benchmark computes and reports. Nothing here depends on how fast anything is."""

import csv
import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxbandits.launch.main import main
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.benchmark import (
    floors,
    models,
    policies,
    pytorch,
    rivals,
    same_tasks,
    suite,
    targets,
)
from jaxbandits.benchmark.timing import Case, Timing, isolated, on_one_core
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.problems.past import sample_tasks
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.simulation.execution import cpu_cores

KEY = jax.random.key(0)


def test_every_policy_and_prior_is_timed(tmp_path):
    assert {case.work for case in policies.cases(tmp_path)} == set(POLICIES)
    assert {case.work for case in models.cases(tmp_path)} == set(PRIORS)


def test_the_command_measures_in_fresh_processes_and_says_what_it_skipped(
    tmp_path, monkeypatch, capsys
):
    cases = [
        Case(
            "even split",
            "small",
            "decision",
            partial(policies.time_simulation, jb.EvenSplit(), jb.MixtureBeta(), 4, 10),
        ),
        Case("absent", "small", "decision", partial(__import__, "not_installed"), "a rival"),
    ]
    monkeypatch.setattr(suite, "SECTIONS", {"training": lambda folder: cases})
    main(["benchmark", f"--out={tmp_path}"])
    with (tmp_path / "benchmark_training.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert all(float(row[name]) > 0 for name in ("seconds", "compile_seconds", "peak_mb", "regret"))
    assert "Skipped absent by a rival: No module named 'not_installed'" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="unknown section 'everything'"):
        main(["benchmark", "--sections=everything", f"--out={tmp_path}"])


def test_a_fit_that_stops_early_is_timed_by_the_steps_that_it_took(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def fit(progress):
        for done, now[0] in ((0, 0.0), (10, 15.0), (20, 25.0), (30, 35.0), (100, 45.0)):
            progress(done, 100)

    assert models.time_training(fit) == Timing(seconds=1.0, compile_seconds=5.0)


def test_a_speed_up_counts_only_with_the_same_regret():
    ours, alike = np.random.default_rng(0).normal(10, 1, (2, 400))
    measured = {
        ("UCB", "", "jaxbandits"): Timing(1.0, regret=ours),
        ("UCB", "", "slow"): Timing(20.0, regret=alike),
        ("UCB", "", "fast"): Timing(4.0, regret=alike[:50]),
        ("UCB", "", "other"): Timing(20.0, regret=alike + 1),
    }
    rows = targets.speed_up_rows(measured)
    assert [row["verdict"] for row in rows] == ["met", "missed", "regrets differ"]


def test_operations_are_counted_per_run():
    def function(key):
        shared, own = jnp.ones((7, 7)) @ jnp.ones((7, 7)), jax.random.key_data(key)[0]
        start = jnp.full(7, own, jnp.float32)
        return jax.lax.scan(lambda x, _: (jnp.tanh(shared @ x), None), start, length=3)

    assert floors.operations(function).tolist() == [3 * 49, 3 * 7]


def random_like(params):
    random = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: np.float32(random.normal(0, 0.1, leaf.shape)), params)


@pytest.mark.parametrize("fuses", [False, True])
def test_the_pytorch_networks_are_ours(fuses, monkeypatch):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    from jaxbandits.benchmark.baselines import torch_diffts, torch_psar
    from jaxbandits.benchmark.baselines.torch_tools import tensor, tensors

    monkeypatch.setattr(torch_diffts, "_fuses", lambda: fuses)
    noisy, network = jax.random.normal(KEY, (9,)), jb.UNetDenoiser()
    params = random_like(jax.eval_shape(network.init, KEY, noisy, 30))
    theirs = torch_diffts.denoise(*tensors((params["params"], noisy[None], np.array([[30]]))))
    assert_allclose(
        theirs[0].cpu(), network.apply(params, noisy, 30), atol=5e-3
    )  # Allows for TF32.

    inputs, network = (
        (jnp.ones((3, 2)), jnp.array([0.0, 2, 9]), jnp.array([0.0, 5, 9])),
        jb.FlexibleNN(),
    )
    params = random_like(jax.eval_shape(network.init, KEY, *inputs))
    encoding = tensor(network.apply(params, inputs[0], method="encode").T)
    theirs = torch_psar.next_probability(tensors(params["params"]), encoding, *tensors(inputs[1:]))
    assert_allclose(theirs.cpu(), jax.nn.sigmoid(network.apply(params, *inputs)), atol=2e-3)


@pytest.mark.parametrize("name", ["diffts_unet", "psar"])
def test_pytorch_plays_as_we_do(name, two_kinds, monkeypatch):
    pytest.importorskip("torch", reason="needs the benchmark extra")
    if name == "psar":
        problem, network = jb.MixtureBeta(4), jb.FlexibleNN()
        params = jax.eval_shape(network.init, KEY, jnp.ones((1, 2)), jnp.ones(1), jnp.ones(1))
        prior = jb.AutoregressivePrior(random_like(params), network, length=20)
    else:
        problem, network, ones = two_kinds.problem, jb.UNetDenoiser(length=16), np.ones(6)
        params = random_like(jax.eval_shape(network.init, KEY, ones, 1))
        numbers = np.full((100, 6), 1.0), 0.5 * ones, 0.15, -ones, 2 * ones, 0.1
        prior = jb.DiffusionPrior(params, jb.Schedule.linear(), *numbers, network)
    tasks = same_tasks._Given(problem, sample_tasks(KEY, problem, 96))
    monkeypatch.setattr(pytorch, "prior_and_tasks", lambda *_: (prior, tasks))
    ours = jb.simulate(KEY, same_tasks._OnlyPlaying(prior), tasks, horizon=12, runs=96)
    theirs = pytorch._at_its_best(partial(pytorch._play, None, name, 96, 12), is_compiled=False)
    assert targets.same_regret(ours.regret[:, -1], theirs.regret)


def test_the_pytorch_section_trains_only_what_it_plays(monkeypatch):
    run = {}
    monkeypatch.setattr(suite, "isolated", lambda function: function())
    monkeypatch.setattr(suite, "_run_section", lambda _, name, cases, __: run.update({name: cases}))
    suite.benchmark(["pytorch"])
    assert sorted(case.work for case in run.pop("training")) == sorted(pytorch.PRIORS)
    assert {case.by for case in run.pop("pytorch")} == {
        "jaxbandits",
        "PyTorch, eager",
        "PyTorch, compiled",
    }
    assert not run


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_classic_policies_get_one_core_as_their_peers_do(tmp_path):
    assert isolated(on_one_core, cpu_cores) == 1
    classic = [case for case in rivals.cases(tmp_path) if case.work in ("UCB", "Beta TS")]
    assert {case.measure.func for case in classic} == {on_one_core}


@pytest.mark.parametrize("library", ["pymab", "xbandits", "mabwiser"])
def test_the_peers_play_our_ucb(library, monkeypatch):
    pytest.importorskip(library, reason="needs the benchmark extra")
    monkeypatch.setattr(rivals, "_CLASSIC_ROUNDS", 60)
    assert targets.same_regret(
        rivals._classic("UCB").regret, rivals._peer(library, "UCB", 50).regret
    )
