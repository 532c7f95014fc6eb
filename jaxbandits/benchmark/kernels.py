"""What a run launches on an H100, read from the program that XLA compiles for one. No GPU is used.

It needs JAX's CUDA plugin, which `scripts/kernels` installs.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

import jaxbandits as jb
from jaxbandits.benchmark import models
from jaxbandits.evaluation.reports import Row, text_table
from jaxbandits.simulation.execution import Job, lower_whole
from jaxbandits.simulation.run import Plan
from jaxbandits.workflow.learner import Learner

_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 }
dnn_version_info { major: 9 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 l2_cache_size: 52428800
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000
}
"""
MAIN_POLICIES = {
    models.ON_TASKS: (
        *("gittins_neighbours", "gittins_diffusion", "thompson_diffusion"),
        *("diffts", "diffts_unet", "gts_full", "ucb"),
    ),
    models.ON_ITEMS: ("gittins", "thompson", "psar", "psar_full", "beta_ts"),
}
_RUNS, _ROUNDS = 128, 1000

_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPERATION = re.compile(r" = .*? ([a-z][\w-]*)\(")
_CALLED = re.compile(r"(?:body|to_apply|_computations?)=(\{[^}]*\}|[%\w.-]+)")
_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_CONTROL = frozenset(("while", "call", "conditional"))
_FREE = _CONTROL | {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_TO_HOST = frozenset(("infeed", "outfeed", "send", "recv", "conditional"))


class Launches(NamedTuple):
    """Of one compiled run.

    Attributes:
        kernels_per_round: Copies count too. A dynamic loop's body counts once.
        dynamic_loops: Those that ask the host after each pass whether to go on.
        host_transfers: Callbacks, feeds and branches.
    """

    kernels_per_round: int
    dynamic_loops: int
    host_transfers: int

    @classmethod
    def of(cls, program: str, rounds: int) -> Launches:
        """From optimised HLO. Work outside the loop of `rounds` passes is not per round."""
        kernels = loops = transfers = 0
        for operation, line, passes in _instructions(program):
            if operation not in _FREE and rounds in passes[:1]:
                kernels += int(np.prod(passes[1:]))
            loops += operation == "while" and not _TRIPS.search(line)
            is_callback = bool(re.search(r'custom_call_target="\w*callback', line))
            transfers += operation in _TO_HOST or is_callback
        return cls(kernels, loops, transfers)


_Instruction = tuple[str, str, tuple[int, ...]]
"""Its operation, its text, and the passes of the loops around it from the outermost in."""


def _instructions(program: str) -> Iterator[_Instruction]:
    found = _COMPUTATION.findall(program)
    bodies = {name: body for _, name, body in found}

    def walk(name: str, passes: tuple[int, ...]) -> Iterator[_Instruction]:
        for line in bodies[name].splitlines():
            if not (operation := _OPERATION.search(line)):
                continue
            yield operation[1], line, passes
            if operation[1] in _CONTROL:
                inner = (*passes, *map(int, _TRIPS.findall(line)))
                for called in re.findall(r"[\w.-]+", " ".join(_CALLED.findall(line))):
                    yield from walk(called, inner)

    return walk(next(name for is_entry, name, _ in found if is_entry), ())


def compiled_for_h100(policy: jb.Policy, problem: jb.Problem, plan: Plan, runs: int) -> str:
    """The optimised HLO of what `simulate` would run there."""
    topology = topologies.get_topology_desc(platform="cuda", target_config=_H100, topology="1x1x1")
    job = Job.of(jax.random.key(0), [policy], problem, runs)
    # Traces for a CPU and for an accelerator differ, and neither may be kept for the other.
    jax.clear_caches()
    with mock.patch("jax.default_backend", return_value="gpu"):
        lowered = lower_whole(job, runs, plan, Mesh(topology.devices, ("runs",)))
    jax.clear_caches()
    return str(lowered.compile({"xla_gpu_autotune_level": "0"}).as_text())  # Tuning needs a card.


def launch_rows() -> Iterator[Row]:
    """A row for each of the `MAIN_POLICIES`. Only shapes matter, so priors take one step."""
    for kind, names in MAIN_POLICIES.items():
        study = models.study_of(kind)
        learner = Learner(study.history, study.likelihood, train_steps=1)
        for name in names:
            policy = study.policy(name, learner, _ROUNDS)
            program = compiled_for_h100(policy, study.problem, Plan(_ROUNDS), _RUNS)
            launches = Launches.of(program, _ROUNDS)._asdict()
            yield {"policy": name, "arms": models.ARMS[kind], **launches}


if __name__ == "__main__":
    print(text_table(list(launch_rows())))
