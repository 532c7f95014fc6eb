"""Running a launch script: its flags, its help, its progress bars and its one-line errors."""

import gc
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from absl import flags

from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import Progress
from jaxbandits.storage.atomic import write_files

_FLAG_OF = {"features_column": "feature_columns", "top": "top_k"}
# The user's own text comes quoted, and stays as it is.
_QUOTED_OR_ARGUMENT = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*\1|`(?P<argument>[\w.]+)`""")


class Into(TypedDict):
    """Where a flag is defined: each command has flags of its own."""

    flag_values: flags.FlagValues


def run(
    usage: str | None, values: flags.FlagValues, job: Callable[[], None], argv: Sequence[str] | None
) -> None:
    """Parses `argv` (by default the process's) into `values`, and runs `job`."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if {"-h", "-help", "--help"} & set(arguments):
        print(usage, "Flags:", *(_describe(values[name]) for name in values), sep="\n")
        return
    gc.set_threshold(200_000)  # Collecting while JAX imports and traces costs half a second.
    try:
        values.unparse_flags()
        if stray := values(["jaxbandits", *arguments])[1:]:
            raise InputError(f"unexpected argument {stray[0]!r}: flags are written --name=value")
        job()
    except (InputError, flags.Error) as error:
        sys.exit(f"error: {_with_flags(' '.join(str(error).split()), values)}")
    except BrokenPipeError:
        os._exit(141)  # The reader, such as `head`, has seen enough.
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
        sys.exit(130)


def _with_flags(message: str, values: flags.FlagValues) -> str:
    """The library's message, with this command's flags in place of its arguments."""

    def as_flag(found: re.Match[str]) -> str:
        name = re.sub(r"columns\.(\w+)", r"\1_column", found["argument"] or "")
        name = _FLAG_OF.get(name, name)
        return f"--{name}" if name in values else found[0]

    return _QUOTED_OR_ARGUMENT.sub(as_flag, message)


def _describe(flag: flags.Flag) -> str:
    default = f" Default: {flag.default_as_str}." if flag.default not in (None, False, []) else ""
    return f"  --{flag.name}\n{flags.text_wrap(f'{flag.help}{default}', 100, ' ' * 6)}"


def check_writable(path: str | None, *, folder: bool, inputs: Iterable[str | None] = ()) -> Path:
    """`--out` as a path, refused before any work is done if it cannot be written."""
    if not path:
        raise InputError(f"--out is required: the {'folder' if folder else 'file'} to write")
    target = Path(path).expanduser()
    if target.exists() and target.is_dir() != folder:
        raise InputError(f"--out={path} exists and is {'not ' if folder else ''}a folder")
    if target.resolve() in [Path(name).expanduser().resolve() for name in inputs if name]:
        raise InputError(f"--out={path} would overwrite an input file")
    start = target.absolute() if folder else target.absolute().parent
    existing = next(place for place in (start, *start.parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"--out={path}: {existing} is not a folder that can be written to")
    return target


def deliver(folder: Path, files: Mapping[str, bytes], text: str) -> None:
    """Writes a job's files, and prints its text even if they cannot be written."""
    try:
        write_files({folder / name: content for name, content in files.items()})
        print(f"Wrote {', '.join(files)} to {folder}", file=sys.stderr)
    finally:
        print(text)


def progress_bar(label: str) -> Progress:
    """A bar on standard error, which a log file gets only every ten seconds."""
    from tqdm import tqdm

    bar = None

    def report(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            interval = 0.1 if sys.stderr.isatty() else 10
            layout = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}"
            bar = tqdm(desc=label, total=total, mininterval=interval, bar_format=layout)
        bar.update(done - bar.n)
        if done == total:
            bar.close()

    return report
