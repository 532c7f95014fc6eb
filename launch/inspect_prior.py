"""Draws what a prior has learned: samples beside real tasks, coverage and training curves.

Example:
  jaxbandits inspect --prior=prior.safetensors --data=history.csv --out=out/prior
"""

from collections.abc import Sequence

from absl import flags
from jaxbandits.launch import machines, runner

import jaxbandits as jb
from jaxbandits.core.errors import InputError

FLAGS = flags.FlagValues()
flags.DEFINE_string("prior", None, "A file from `jaxbandits train`.", flag_values=FLAGS)
flags.DEFINE_string(
    "data", None, "A table with the training table's columns, to set it against.", flag_values=FLAGS
)
flags.DEFINE_integer("seed", 0, "Seeds the samples.", flag_values=FLAGS)
flags.DEFINE_string(
    "out", None, "The folder to write; by default PRIOR.inspect.", flag_values=FLAGS
)


def _job() -> None:
    if FLAGS.prior is None:
        raise InputError("--prior is required: a file from `jaxbandits train`")
    machines.keep_compilations()
    model = jb.load_model(FLAGS.prior)
    out = runner.check_writable(FLAGS.out or f"{FLAGS.prior}.inspect", folder=True)
    table = None if FLAGS.data is None else jb.read_table(FLAGS.data, model.encoding.columns)
    report = jb.inspect_model(model, FLAGS.seed, table)
    runner.deliver(out, report.files, report.text())


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
