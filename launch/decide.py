"""Reads the rewards so far, and prints the next arm or the split of the next batch.

The log is the only state. It has the training table's columns, or `arm` and `reward` for a prior
from a wide table. A row with no reward yet is a pending pull, and one whose reward says
"failed" a failed one.

Examples:
  jaxbandits decide --prior=prior.safetensors --log=log.csv --horizon=200
  jaxbandits decide --prior=prior.safetensors --log=log.csv --candidates=new.csv --batch_size=1000
  jaxbandits decide --prior=prior.safetensors --log=log.csv --goal=best --noise_std=0
  jaxbandits decide --prior=prior.safetensors --log=log.csv --visitors=today.csv --propensities
"""

import sys
from collections.abc import Sequence

from absl import flags
from jaxbandits.launch import machines, runner, study_flags

import jaxbandits as jb
from jaxbandits.core.errors import InputError
from jaxbandits.storage.atomic import write_files

_ROLES = (
    "task",
    "arm",
    "reward",
    "successes",
    "total",
    "trials",
    "orders",
    "squares",
    "text",
    "time",
    "context",
)

FLAGS = flags.FlagValues()
_INTO = runner.Into(flag_values=FLAGS)
flags.DEFINE_string("prior", None, "A file from `jaxbandits train`.", **_INTO)
flags.DEFINE_string("log", None, "The pulls so far; leave it out before the first.", **_INTO)
flags.DEFINE_string("candidates", None, "The arms on offer, with their features.", **_INTO)
flags.DEFINE_string("visitors", None, "A row per visitor, each of whom gets an arm.", **_INTO)
flags.DEFINE_alias("contexts", "visitors", **_INTO)
flags.DEFINE_integer("horizon", None, "The pulls expected in all, if known.", **_INTO)
flags.DEFINE_integer("batch_size", 1, "The pulls to assign now.", lower_bound=1, **_INTO)
flags.DEFINE_integer("top_k", None, "Choose this many different arms instead.", **_INTO)
flags.DEFINE_enum(
    "rule", None, ["gittins", "thompson"], "By default gittins, where it can be.", **_INTO
)
flags.DEFINE_enum(
    "goal",
    None,
    ["total", "best"],
    "What counts: every reward or, as by default for exact trials, only the arm that is kept.",
    **_INTO,
)
flags.DEFINE_float(
    "noise_std", None, "Of one reward, in place of the prior's. With 0, trials are exact.", **_INTO
)
flags.DEFINE_string(
    "task_features", None, "A table with this task's features, if the prior has any.", **_INTO
)
flags.DEFINE_bool(
    "propensities", False, "Draw at random, and give each arm's exact probability.", **_INTO
)
flags.DEFINE_float(
    "half_life",
    None,
    "A reward counts half for each such span of the time column (days, for dates).",
    **_INTO,
)
study_flags.define_window(FLAGS)
flags.DEFINE_string("control", None, "Gives each arm's lift over this one.", **_INTO)
flags.DEFINE_float(
    "tolerance", None, "The relative loss that you accept, such as 0.01: gives a verdict.", **_INTO
)
flags.DEFINE_string(
    "task", None, "The one task to read, from a log or a table of features with several.", **_INTO
)
for _role in _ROLES:
    flags.DEFINE_string(
        f"{_role}_column", None, "If not the training table's; empty for none.", **_INTO
    )
flags.DEFINE_enum(
    "format", None, ["text", "csv", "json"], "By default as --out ends, or text.", **_INTO
)
flags.DEFINE_string("out", None, "A file to write, instead of printing.", **_INTO)
flags.DEFINE_integer(
    "seed", None, "Repeats a decision. By default each call draws afresh.", **_INTO
)


def _decision() -> jb.Decision | jb.Assignments:
    bandit = jb.Bandit(
        FLAGS.prior,
        horizon=FLAGS.horizon,
        rule=FLAGS.rule,
        goal=FLAGS.goal,
        noise_std=FLAGS.noise_std,
        half_life=FLAGS.half_life,
        seed=FLAGS.seed,
    )
    return jb.decide(
        bandit,
        log_file=FLAGS.log,
        candidates=FLAGS.candidates,
        visitors=FLAGS.visitors,
        columns=study_flags.columns(FLAGS, _ROLES),
        task=FLAGS.task,
        task_features=FLAGS.task_features,
        batch_size=FLAGS.batch_size,
        top=FLAGS.top_k,
        propensities=FLAGS.propensities,
        conversion_window=FLAGS.conversion_window,
        control=FLAGS.control,
        tolerance=FLAGS.tolerance,
    )


def _job() -> None:
    if FLAGS.prior is None:
        raise InputError("--prior is required: a file from `jaxbandits train`")
    if FLAGS.propensities and FLAGS.rule == "gittins":
        raise InputError("--propensities needs a randomised rule, and gittins is not one")
    inputs = (FLAGS.prior, FLAGS.log, FLAGS.candidates, FLAGS.visitors, FLAGS.task_features)
    out = FLAGS.out and runner.check_writable(FLAGS.out, folder=False, inputs=inputs)
    from jaxbandits.live import programs  # Not for --help, which does without JAX.

    with programs.kept_in(machines.keep_compilations()):
        decision = _decision()
    if (FLAGS.format or (out and out.suffix[1:].lower())) == "csv":  # It has no place for them.
        sys.stderr.writelines(f"{note}\n" for note in decision.notes)
    if out:
        write_files({out: decision.render(FLAGS.format or out.suffix[1:].lower()).encode()})
    else:
        print(decision.render(FLAGS.format or "text"), end="")


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
