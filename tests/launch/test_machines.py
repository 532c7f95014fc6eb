"""The commands on several devices, in several processes, and with their compilation cache."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from jaxbandits.launch import machines
from jaxbandits.launch.main import main
from numpy.testing import assert_allclose

COMPARE = [
    "compare",
    "--problem=mixture_beta",
    "--policies=beta_fitted",
    "--horizon=30",
    "--runs=7",
]
QUIET = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "true"}


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | QUIET | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def command(*arguments, **environment):
    return start("-m", "jaxbandits.launch.main", *arguments, **environment)


def outputs(*processes):
    try:
        streams = [process.communicate(timeout=200) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), streams
    return streams


def loopback():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


def curve(folder):
    return np.genfromtxt(folder / "curves.csv", delimiter=",", skip_header=1)[:, 1:]


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    main([*COMPARE, f"--out={out}"])
    return curve(out)


def test_three_devices_agree_with_one(on_one_device, tmp_path):
    outputs(command(*COMPARE, f"--out={tmp_path}", JAX_NUM_CPU_DEVICES="3"))
    assert_allclose(curve(tmp_path), on_one_device, rtol=1e-5)


def test_two_processes_agree_with_one_and_only_the_first_writes(on_one_device, tmp_path):
    shared = [*COMPARE, f"--coordinator={loopback()}", "--num_processes=2"]
    (first, _), (second, _) = outputs(
        *(command(*shared, f"--process_id={n}", f"--out={tmp_path / str(n)}") for n in (0, 1))
    )
    assert_allclose(curve(tmp_path / "0"), on_one_device, rtol=1e-5)
    assert not (tmp_path / "1").exists()
    assert ("Recommendation" in first, "Recommendation" in second) == (True, False)


RESUMING = """
import sys, pathlib, jax, jaxbandits as jb
address, number, folder = sys.argv[1:]
jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address)
workspace = jb.Workspace(pathlib.Path(folder, number))
for _ in range(2):
    played = workspace.play({"ucb": jb.UCB(0.5)}, jb.MixtureBeta(), horizon=20, runs=5)["ucb"]
    print("result", played.regret.sum(), played.seconds, file=sys.stderr)
"""


def test_every_process_resumes_from_the_pieces_of_the_first(tmp_path):
    address = loopback()
    streams = outputs(
        *(start("-c", RESUMING, address, n, str(tmp_path), JAX_NUM_CPU_DEVICES="2") for n in "01")
    )
    first, second = ([line for line in err.splitlines() if "result" in line] for _, err in streams)
    assert first[0] == first[1] == second[1]  # With the first's time, so it was not played again.
    assert [path.name for path in tmp_path.iterdir()] == ["0"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--num_processes=2", "together"),
        ("--coordinator=here --num_processes=2 --process_id=0", "HOST:PORT"),
        ("--coordinator=127.0.0.1:9 --num_processes=2 --process_id=2", "below --num_processes"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        main([*COMPARE, *flags.split(), f"--out={tmp_path}"])


def test_a_second_call_compiles_nothing_even_with_a_new_seed(tmp_path):
    def call(seed):
        flags = [*COMPARE, "--policies=ucb", f"--seed={seed}", f"--out={tmp_path / 'out'}"]
        cache = {"XDG_CACHE_HOME": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": "true"}
        ((_, errors),) = outputs(command(*flags, **cache))
        assert [line for line in errors.splitlines() if not line.startswith(("ucb", "Wrote"))] in (
            [],
            [""],
        )
        return sorted((tmp_path / "jaxbandits/compiled").glob("*-cache"))

    first = call(0)
    assert any("advance" in path.name for path in first)
    assert call(1) == first
    assert first[0].parent.stat().st_mode & 0o077 == 0


def test_a_full_cache_loses_what_was_used_longest_ago(tmp_path):
    for name, read, written in [("a", 9, 1), ("b", 2, 2), ("c", 3, 8), ("d", 4, 4), ("e", 5, 5)]:
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (read, written))
    for limits, left in [((50, 5), "abcde"), ((50, 4), "acde"), ((29, 4), "ac")]:
        machines.prune(tmp_path, *limits)
        assert "".join(sorted(path.name for path in tmp_path.iterdir())) == left


JOINING = """
import sys, jax
from absl import flags
from jaxbandits.launch import machines
values = flags.FlagValues()
machines.define_flags(values)
values(sys.argv)
machines.join(values)
print(jax.config.values["jax_cuda_visible_devices"])
"""


def test_a_process_under_slurm_keeps_all_its_gpus():
    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "1"}
    slurm |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    flags = f"--coordinator={loopback()}", "--num_processes=1", "--process_id=0"
    ((printed, _),) = outputs(start("-c", JOINING, *flags, **slurm))
    assert printed.split()[-1] == "all"
