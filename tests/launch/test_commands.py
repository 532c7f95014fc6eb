import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jaxbandits.launch.main import COMMANDS, main

import jaxbandits as jb

ROOT = Path(__file__).parents[2]


def write_tasks(path, means, order=slice(None)):
    header = ["task", *np.array(list("abcdef"))[order]]
    rows = [[f"t{index}", *row[order]] for index, row in enumerate(np.float64(means))]
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    return path


@pytest.fixture
def table(two_kinds, tmp_path):
    return write_tasks(tmp_path / "$x_1$ tasks.csv", two_kinds.history.means[:80])


def compare(out, *flags):
    main(["compare", "--horizon=40", "--runs=30", *flags, f"--out={out}"])
    with (out / "summary.csv").open() as file:
        return {row["policy"]: float(row["regret"]) for row in csv.DictReader(file)}


def test_compare_writes_everything_and_recommends(table, tmp_path, capsys):
    regret = compare(
        tmp_path / "out", f"--data={table}", "--noise_std=0.1", "--policies=gts_full,even_split"
    )
    assert regret["gts_full"] < regret["even_split"] / 3
    assert (
        capsys.readouterr()
        .out.splitlines()[-1]
        .startswith("Recommendation: use gts_full. The learned prior saves")
    )
    assert (tmp_path / "out/summary.csv").read_text().startswith("policy,regret,stderr,seconds,")
    assert (tmp_path / "out/regret.png").read_bytes().startswith(b"\x89PNG")
    assert len((tmp_path / "out/curves.csv").read_text().splitlines()) == 1 + 2 * 40
    settings = json.loads((tmp_path / "out/settings.json").read_text())
    assert (settings["seed"], settings["noise_std"], "jax" in settings["versions"]) == (
        0,
        0.1,
        True,
    )


def test_regret_is_in_the_users_unit(two_kinds, tmp_path):
    means = np.float64(two_kinds.history.means[:80])
    split = np.arange(60), np.arange(60, 80)

    def regret(values, **options):
        study = jb.study_of_table(jb.TaskTable.from_arrays(values), split=split, **options)
        return jb.compare(study, ["gts_diag"], horizon=40, runs=20).results["gts_diag"].regret

    costs_in_cents = regret(1e9 - 100 * means, noise_std=10, minimize=True)
    np.testing.assert_allclose(
        costs_in_cents, 100 * regret(means, noise_std=0.1), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize(
    ("held_out", "is_refitted"), [(["--test_fraction=0.25"], False), ([], True)]
)
def test_a_saved_prior_is_reused_by_arm_name_and_never_tested_on_its_own_rows(
    held_out, is_refitted, two_kinds, table, tmp_path, capsys
):
    prior, flags = tmp_path / "prior.safetensors", ["--noise_std=0.1", "--policies=gts_full"]
    main(
        ["train", f"--data={table}", flags[0], "--model=full_gaussian", *held_out, f"--out={prior}"]
    )
    assert f"learned from {80 if is_refitted else 60} tasks" in capsys.readouterr().out
    fresh = compare(tmp_path / "a", f"--data={table}", *flags)
    reordered = write_tasks(
        tmp_path / "reordered.csv", two_kinds.history.means[:80], slice(None, None, -1)
    )
    assert compare(tmp_path / "b", f"--data={reordered}", f"--prior={prior}", *flags) == fresh
    assert ("was refitted" in capsys.readouterr().out) == is_refitted

    model, rows = jb.load_model(prior), jb.read_table(table)
    for seed in () if is_refitted else (1, 2):
        assert set(jb.study_of_table(rows, seed=seed, model=model).trained_on) >= set(
            model.trained_on
        )


def test_the_rule_is_not_credited_to_the_network(tmp_path, capsys):
    random = np.random.default_rng(0)
    table = jb.ItemTable.from_arrays(
        random.binomial(500, random.beta(2, 8, 400)), np.full(400, 500)
    )
    comparison = jb.compare(
        jb.study_of_table(table), ["gittins", "beta_ts"], horizon=100, runs=100, train_steps=50
    )
    assert list(comparison.results) == ["gittins", "beta_ts", "gittins_simple"]
    assert comparison.recommendation.startswith(
        "Recommendation: use gittins_simple. The learned prior does not"
    )


def test_a_contextual_log_is_played_by_context(tmp_path):
    rows = [
        f"item{i},{device},{90 if (i % 2) == (device == 'phone') else 10},100"
        for i in range(40)
        for device in ("phone", "desk")
    ]
    (tmp_path / "log.csv").write_text("\n".join(["name,device,clicks,views", *rows]))
    columns = (
        "--arm_column=name --context_column=device --successes_column=clicks --trials_column=views"
    )
    flags = [
        f"--data={tmp_path}/log.csv",
        *columns.split(),
        "--arms=4",
        "--horizon=200",
        "--policies=beta_ts_per_context,beta_ts",
    ]
    regret = compare(tmp_path / "out", *flags)
    assert regret["beta_ts_per_context"] < regret["beta_ts"] / 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give either --problem"),
        ("--problem=nope", "unknown problem 'nope': choose from popular_niche"),
        ("--problem=mixture_beta --policies=diffts", "no policy 'diffts' for items"),
        ("--problem=mixture_beta --minimize", "--minimize is for a --data file"),
        ("--problem=mixture_beta --horizon=0", "horizon"),
        ("--problem=mixture_beta --runs=many", "--runs=many"),
        ("--problem=mixture_beta --seed=-1", "--seed must be"),
        ("--horizn=3", "Did you mean: horizon"),
        ("--data=missing.csv", "missing.csv: no such file"),
        ("--data=TABLE", "tasks.csv: give --noise_std"),
        ("--data=TABLE --noise_std=nan", "--noise_std must be finite"),
        ("--data=TABLE --task_column=`seed`", "--task_column: no columns are named '`seed`'"),
        ("--data=TABLE --feature_columns=a", "--feature_columns is for a table of items"),
        ("--data=TABLE --noise_std=1 --arms=3", "--arms is for items"),
        ("--data=TABLE --noise_std=1 --test_fraction=0", "nothing is held out"),
        (
            "--data=TABLE --noise_std=1 --group_column=shop",
            "--group_column: no columns are named 'shop'",
        ),
    ],
)
def test_bad_input_gets_one_line_and_no_output(flags, message, table, tmp_path):
    with pytest.raises(SystemExit, match=message) as error:
        compare(tmp_path / "out", *(flag.replace("TABLE", str(table)) for flag in flags.split()))
    assert error.value.code.startswith("error: ")
    assert "\n" not in error.value.code
    assert not (tmp_path / "out").exists()


def test_train_does_not_overwrite_its_table(table):
    with pytest.raises(SystemExit, match="would overwrite an input"):
        main(["train", f"--data={table}", "--noise_std=1", f"--out={table}"])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_script_runs_directly_and_helps_without_jax(command, tmp_path):
    script = ROOT / "launch" / f"{COMMANDS[command]}.py"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", script, "--help"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        check=True,
    )
    assert f"jaxbandits {command} --" in done.stdout
    assert "  --out\n" in done.stdout
    assert " jaxlib" not in done.stderr


def test_a_learned_prior_helps_on_oboe(shared_data, tmp_path):
    flags = "--minimize --noise_std=0.03 --horizon=200 --runs=100 --policies=gts_full,ucb"
    regret = compare(tmp_path / "out", f"--data={shared_data}/oboe_errors.csv", *flags.split())
    assert regret["gts_full"] < 0.4 * regret["ucb"]


def test_no_upworthy_test_straddles_the_split(shared_data):
    columns = jb.Columns(
        arm="headline", group="clickability_test_id", successes="clicks", trials="impressions"
    )
    study = jb.study_of_table(jb.read_table(shared_data / "upworthy.csv", columns))
    assert not np.intersect1d(study.history.group, study.problem.items.group).size
    assert study.history.mean_reward() == pytest.approx(0.015, abs=0.002)
