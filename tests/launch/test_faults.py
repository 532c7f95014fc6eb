"""However a command is stopped, it says so in one line and leaves nothing behind."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxbandits.core import progress

JOB = """
import sys, tempfile
from absl import flags
from jaxbandits.launch import runner
import duckdb

def job():
    with tempfile.TemporaryDirectory(dir="."), duckdb.connect() as database:
        if sys.argv[1] == "print":
            sys.stdin.read()
            print("result")
        else:
            print("ready", flush=True)
            while True:
                database.execute("SELECT sum(hash(range)) FROM range(20_000_000)").fetchall()

runner.run("", flags.FlagValues(), job, [])
"""


def start(folder, job, stdout=subprocess.PIPE):
    pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", JOB, job], cwd=folder, text=True, **pipes)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("number", "line"), [(signal.SIGINT, "interrupted\n"), (signal.SIGTERM, "terminated\n")]
)
def test_a_signal_unwinds_even_a_query(tmp_path, number, line):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A child inherits "ignore".
    with start(tmp_path, "query") as process:
        signal.signal(signal.SIGINT, usual)
        try:
            assert process.stdout.readline() == "ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(number)
            assert (process.communicate(timeout=10)[1], process.returncode) == (line, 128 + number)
        finally:
            process.kill()
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_gives_one_line(tmp_path):
    with start(tmp_path, "print") as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == ("stopped: the output was closed\n", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_disk_gives_one_line(tmp_path):
    with Path("/dev/full").open("w") as full, start(tmp_path, "print", full) as process:
        assert process.communicate()[1] == "error: cannot write: No space left on device\n"
        assert process.returncode == 1


@pytest.mark.parametrize("is_notebook", [False, True])
def test_a_bar_moves_in_a_notebook_and_gives_a_log_whole_lines(monkeypatch, is_notebook):
    module = "ipykernel.iostream" if is_notebook else "io"
    out, log = type("Stream", (io.StringIO,), {"__module__": module})(), io.StringIO()
    clock = iter(range(100))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", log)
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        report = progress.progress_bar("work")
        for done in range(1, 26):
            report(done, 25)
    counts = [stream.getvalue().count(end) for stream in (out, log) for end in "\r\n"]
    assert counts == ([25, 1, 0, 0] if is_notebook else [0, 0, 0, 3])
