"""Times policies, training, reading and the commands, beside other implementations.

It takes about twenty minutes on 2 cores, and wants a machine that is otherwise idle. The other
implementations need `pip install 'jaxbandits[benchmark]'`; without it they are skipped.

Example:
  jaxbandits benchmark --out=out/benchmark
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags
from jaxbandits.launch import runner

FLAGS = flags.FlagValues()
flags.DEFINE_list(
    "sections",
    None,
    "Some of training, policies, scaling, rivals, pytorch, pytorch_training, practice, visitors "
    "and accelerator. By default all, the last only on an accelerator.",
    flag_values=FLAGS,
)
flags.DEFINE_string(
    "data", None, "A folder with visitors/, to play its tables too.", flag_values=FLAGS
)
flags.DEFINE_string("out", None, "The folder for the results.", flag_values=FLAGS)


def _job() -> None:
    out = runner.check_writable(FLAGS.out, folder=True)
    from jaxbandits.benchmark.suite import benchmark

    report = benchmark(
        FLAGS.sections, runner.progress_bar, Path(FLAGS.data) if FLAGS.data else None
    )
    runner.deliver(out, report.files(), report.text())


def main(argv: Sequence[str] | None = None) -> None:
    runner.run(__doc__, FLAGS, _job, argv)


if __name__ == "__main__":
    main()
