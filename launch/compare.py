"""Learns priors from history, plays policies on held-out data, and shows their regret.

Examples:
  jaxbandits compare --problem=popular_niche --policies=diffts,gts_full,ucb --out=out/niche
  jaxbandits compare --data=errors.csv --minimize --noise_std=0.03 --horizon=200 --out=out/errors
  jaxbandits compare --data=tests.csv --arm_column=headline --group_column=test \\
      --successes_column=clicks --trials_column=impressions --horizon=10000 --out=out/tests
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags
from jaxbandits.launch import machines, runner, study_flags

import jaxbandits as jb

FLAGS = flags.FlagValues()
study_flags.define(FLAGS, test_fraction=0.25)
flags.DEFINE_list(
    "policies",
    None,
    "Such as gittins,diffts,gts_full or psar,beta_nn,beta_ts; an unknown name lists them all. "
    "By default, those that suit the data and finish in minutes.",
    flag_values=FLAGS,
)
flags.DEFINE_string("prior", None, "A file from `jaxbandits train` to judge.", flag_values=FLAGS)
flags.DEFINE_integer(
    "horizon", None, "Rounds per run: 1,000, or 10 exact trials.", lower_bound=1, flag_values=FLAGS
)
flags.DEFINE_enum(
    "goal",
    None,
    ["total", "best"],
    "What counts: every reward or, as by default for exact trials, only the arm that is kept.",
    flag_values=FLAGS,
)
flags.DEFINE_integer("folds", None, "Cross-validates over the table's groups.", flag_values=FLAGS)
flags.DEFINE_integer("runs", 100, "Runs per policy and fold.", lower_bound=1, flag_values=FLAGS)
flags.DEFINE_integer(
    "batch_size", 1, "Rewards return only after this many rounds.", lower_bound=1, flag_values=FLAGS
)
flags.DEFINE_string("out", None, "The folder for the results.", flag_values=FLAGS)
machines.define_flags(FLAGS)


def _job() -> None:
    out = runner.check_writable(FLAGS.out, folder=True) if machines.is_writer(FLAGS) else None
    machines.keep_compilations()
    machines.join(FLAGS)
    model = None if FLAGS.prior is None else jb.load_model(FLAGS.prior)
    with study_flags.source_of(FLAGS) as (source, options):
        names = "horizon", "runs", "goal", "folds", "batch_size", "seed", "train_steps"
        options |= {name: FLAGS[name].value for name in names}
        comparison = jb.compare(
            source, FLAGS.policies, model=model, progress=runner.progress_bar, **options
        )
    if out is not None:
        files = comparison.files(FLAGS.problem or Path(FLAGS.data).name, FLAGS.flag_values_dict())
        runner.deliver(out, files, comparison.text())


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
