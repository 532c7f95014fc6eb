"""Users may have JAX's 64-bit mode on, which only a new process can show."""

import json
import os
import subprocess
import sys

import numpy as np

SCRIPT = """
import json, jax, numpy as np, jaxbandits as jb
assert jax.config.jax_enable_x64 == (X64 == "1")
random = np.random.default_rng(0)
means = random.normal(size=(60, 1)) * [1, 1, -1, -1] + 0.3 * random.normal(size=(60, 4))
means[::7, 0] = np.nan
tasks = jb.TaskTable.from_arrays(means)
clicks = random.binomial(50, random.beta(2, 3, 80))
items = jb.ItemTable.from_arrays(clicks, [50] * 80, random.normal(size=(80, 1)))
sizes = dict(horizon=30, runs=40, train_steps=20)
results = {
    **jb.compare(tasks, ["gittins", "diffts"], noise_std=0.5, **sizes).results,
    **jb.compare(items, ["thompson"], batch_size=3, **sizes).results,
}
bandit = jb.Bandit(jb.fit(tasks, "diagonal_gaussian", noise_std=0.5), seed=0)
for _ in range(3):
    bandit.update(bandit.choose(), 1.0)
assert sum(bandit.choose_batch(9).values()) == 9 and len(bandit.summary()) == 4
print(json.dumps({name: runs.regret[:, -1].tolist() for name, runs in results.items()}))
"""


def regrets(x64):
    settings = {"JAX_ENABLE_X64": x64, "JAX_DISABLE_MOST_OPTIMIZATIONS": "true"}
    command = [sys.executable, "-W", "error::FutureWarning", "-c", f"X64 = {x64!r}\n{SCRIPT}"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_whole_jobs_give_the_same_regrets_in_64_bits(assert_mean):
    single, double = regrets("0"), regrets("1")
    for name in single:
        assert_mean(np.subtract(double[name], single[name]), 0, slack=1e-4)
