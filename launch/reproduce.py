"""Runs one of the papers' experiments, and writes its plots and tables.

Finished pieces are saved in OUT/pieces, so the same command resumes after an interruption.

Examples:
  jaxbandits reproduce --list
  jaxbandits reproduce --experiment=diffts_figure1 --quick --out=out/figures
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags
from jaxbandits.launch import machines, runner

import jaxbandits as jb
from jaxbandits.core.errors import InputError
from jaxbandits.reproduction.named import EXPERIMENTS

FLAGS = flags.FlagValues()
flags.DEFINE_enum("experiment", None, list(EXPERIMENTS), "What to run.", flag_values=FLAGS)
flags.DEFINE_bool("list", False, "Describe the experiments and stop.", flag_values=FLAGS)
flags.DEFINE_bool("quick", False, "A small version, in about a minute.", flag_values=FLAGS)
flags.DEFINE_bool(
    "reduced", False, "The size in results/, which suits 2 CPU cores.", flag_values=FLAGS
)
flags.mark_bool_flags_as_mutual_exclusive(["quick", "reduced"], flag_values=FLAGS)
flags.DEFINE_string(
    "data",
    None,
    "For news, a MIND folder or the Upworthy CSV; for others, the folder of the real tables.",
    flag_values=FLAGS,
)
flags.DEFINE_integer("seed", 0, "Seeds the training and the runs.", flag_values=FLAGS)
flags.DEFINE_string("out", None, "The folder for the results.", flag_values=FLAGS)
machines.define_flags(FLAGS)


def _job() -> None:
    if FLAGS.list:
        print("\n".join(f"{name:<24}{entry.summary}" for name, entry in EXPERIMENTS.items()))
        return
    if FLAGS.experiment is None:
        raise InputError(f"--experiment is required: one of {', '.join(EXPERIMENTS)}")
    out = runner.check_writable(FLAGS.out, folder=True) if machines.is_writer(FLAGS) else None
    machines.keep_compilations()
    machines.join(FLAGS)
    workspace = jb.Workspace(
        pieces=Path(out or "", "pieces"),
        size="quick" if FLAGS.quick else "reduced" if FLAGS.reduced else "paper",
        seed=FLAGS.seed,
        data=FLAGS.data and Path(FLAGS.data),
        progress=runner.progress_bar,
    )
    report = jb.reproduce(FLAGS.experiment, workspace)
    if out is not None:
        runner.deliver(out, report.files, report.text())


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
