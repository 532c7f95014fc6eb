"""Bandits that learn their prior from history.

Usage: jaxbandits COMMAND [--flag=value ...]

Commands:
  compare     Learn priors from history, and show the regret of each policy on held-out data.
  train       Learn a prior and save it.
  decide      Read a log of rewards, and print the next arm or batch.
  evaluate    Estimate from a log what other policies would have earned.
  inspect     Draw what a saved prior has learned.
  reproduce   Run one of the papers' experiments.
  benchmark   Time the library, beside other implementations.

`jaxbandits COMMAND --help` shows a command's flags and an example.
"""

import importlib
import sys
from collections.abc import Sequence

# A script named inspect.py would hide the standard library's module from its neighbours.
COMMANDS = {
    "compare": "compare",
    "train": "train",
    "decide": "decide",
    "evaluate": "evaluate",
    "inspect": "inspect_prior",
    "reproduce": "reproduce",
    "benchmark": "benchmark",
}


def main(argv: Sequence[str] | None = None) -> None:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(__doc__, end="")
    elif command in COMMANDS:
        importlib.import_module(f"jaxbandits.launch.{COMMANDS[command]}").main(arguments)
    else:
        sys.exit(f"error: unknown command {command!r}: choose from {', '.join(COMMANDS)}")


if __name__ == "__main__":
    main()
