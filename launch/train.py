"""Learns a prior from every row of the history, and saves it as one safetensors file.

Example:
  jaxbandits train --data=errors.csv --minimize --noise_std=0.03 --out=prior.safetensors
"""

from collections.abc import Sequence

from absl import flags
from jaxbandits.launch import machines, runner, study_flags

import jaxbandits as jb

FLAGS = flags.FlagValues()
study_flags.define(FLAGS, test_fraction=0.0)
flags.DEFINE_string(
    "model",
    "best",
    "The kind of prior, such as diffusion or flexible_nn; an unknown name lists them all.",
    flag_values=FLAGS,
)
flags.DEFINE_integer(
    "horizon", None, "The pulls that a task will get, to choose the default for.", flag_values=FLAGS
)
flags.DEFINE_string("out", None, "The file to write.", flag_values=FLAGS)


def _job() -> None:
    out = runner.check_writable(
        FLAGS.out, folder=False, inputs=[FLAGS.data, FLAGS.task_features, FLAGS.contexts]
    )
    machines.keep_compilations()
    study = study_flags.build_study(FLAGS)
    model = jb.train_model(
        study,
        FLAGS.model,
        seed=FLAGS.seed,
        horizon=FLAGS.horizon,
        train_steps=FLAGS.train_steps,
        progress=runner.progress_bar,
    )
    jb.save_model(out, model)
    print(*study.notes, *model.description(), sep="\n")
    print(
        f"Wrote the {model.kind} prior, learned from {len(study.history):,} {study.kind}, to {out}"
    )


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
