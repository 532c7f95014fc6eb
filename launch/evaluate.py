"""Estimates what other policies would have earned, from a log of decisions and their propensities.

Policies:
  logging          The policy that gathered the log.
  even_split       Every arm of the log equally often.
  each_arm         A row for each arm alone. always:ARM gives one of them.
  learned          The best arm for each context, learned from the log's other rows.
  FILE.safetensors A saved model, as it would start.
  FILE             A table with a column of probabilities per arm, and a row per row of the log.
  columns:PREFIX   The same in the log's own columns, each named PREFIX and then an arm.
  choices:COLUMN   The log's column that holds your policy's arm.
  chance:COLUMN    The log's column that holds your policy's probability of the logged arm.

Example:
  jaxbandits evaluate --log=log.csv --reward_column=click --context_column=age,device --out=out/log
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags
from jaxbandits.launch import machines, runner

import jaxbandits as jb
from jaxbandits.core.errors import InputError

FLAGS = flags.FlagValues()
_INTO = runner.Into(flag_values=FLAGS)
flags.DEFINE_string("log", None, "A row per decision, oldest first.", **_INTO)
flags.DEFINE_string("arm_column", "arm", "The arm that was chosen.", **_INTO)
flags.DEFINE_string("reward_column", "reward", "Empty where there is no reward yet.", **_INTO)
flags.DEFINE_string(
    "propensity_column", None, "The probability that the arm had; by default propensity.", **_INTO
)
flags.DEFINE_list("context_column", [], "What was known before each choice.", **_INTO)
flags.DEFINE_list("policies", "logging,even_split,each_arm,learned", "See above.", **_INTO)
flags.DEFINE_string("control", None, "Gains are over this policy; by default logging.", **_INTO)
flags.DEFINE_bool("minimize", False, "Lower rewards are better.", **_INTO)
flags.DEFINE_integer("seed", 0, "Deals the rows into folds.", **_INTO)
flags.DEFINE_string("out", None, "The folder for summary.csv and values.png.", **_INTO)


def _job() -> None:
    if FLAGS.log is None:
        raise InputError("--log is required: a table with each decision's arm and reward")
    out = runner.check_writable(FLAGS.out, folder=True)
    inputs = [FLAGS.log, *FLAGS.policies]
    runner.check_writable(str(Path(out, "summary.csv")), folder=False, inputs=inputs)
    machines.keep_compilations()
    evaluation = jb.evaluate(
        FLAGS.log,
        FLAGS.policies,
        arm_column=FLAGS.arm_column,
        reward_column=FLAGS.reward_column,
        propensity_column=FLAGS.propensity_column,
        context_column=FLAGS.context_column,
        control=FLAGS.control,
        minimize=FLAGS.minimize,
        seed=FLAGS.seed,
    )
    runner.deliver(out, evaluation.files(), evaluation.text())


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
