"""Running a launch script: its flags, its help, its signals and its one-line errors."""

import atexit
import contextlib
import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn, TypedDict

from absl import flags

from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import progress_bar as progress_bar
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
    gc.set_threshold(200_000)  # Collecting while JAX imports and traces costs half a second.
    atexit.register(gc.freeze)  # And as Python exits, a fifth.
    try:
        with _unwinding_on_signals():
            if {"-h", "-help", "--help"} & set(arguments):
                print(usage, "Flags:", *(_describe(values[name]) for name in values), sep="\n")
            else:
                values.unparse_flags()
                if stray := values(["jaxbandits", *arguments])[1:]:
                    raise InputError(
                        f"unexpected argument {stray[0]!r}: flags are written --name=value"
                    )
                job()
            sys.stdout.flush()  # Or a fault would show only as Python exits.
    except (InputError, flags.Error) as error:
        _flush_or_drop_output()
        sys.exit(f"error: {_with_flags(' '.join(str(error).split()), values)}")
    except BrokenPipeError:
        _stop("stopped: the output was closed", 141)
    except OSError as error:
        _stop(f"error: {error.filename or 'cannot write'}: {error.strerror or error}", 1)
    except KeyboardInterrupt as stop:
        if stop.args == (signal.SIGTERM,):
            _stop("terminated", 143)
        _stop("interrupted", 130)


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Ctrl-C and SIGTERM both raise `KeyboardInterrupt`, so that temporary files are removed."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt(number)

    def unraisable(event: sys.UnraisableHookArgs) -> None:
        # Python drops what is raised inside a garbage collector's callback, and JAX has one.
        if event.exc_type is KeyboardInterrupt and received:
            threading.Timer(0.01, signal.raise_signal, received[:1]).start()
        else:
            usual_hook(event)

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) != signal.SIG_IGN:
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
            usual_hook, sys.unraisablehook = sys.unraisablehook, unraisable
            restore.callback(setattr, sys, "unraisablehook", usual_hook)
        try:
            yield
        finally:
            if received:  # DuckDB, and an import under way, turn it into errors of their own.
                raise KeyboardInterrupt(received[0])


def _stop(message: str, status: int) -> NoReturn:
    _flush_or_drop_output()
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    sys.exit(status)


def _flush_or_drop_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
