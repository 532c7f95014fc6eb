"""Bandits in several processes."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jaxbandits as jb

PAGE = Path(__file__).parents[2] / "docs" / "serving.md"
SERVE = """
from wsgiref.simple_server import make_server
server = make_server("127.0.0.1", 0, application)
print(server.server_port, flush=True)
server.serve_forever()
"""
FORK = """
import os, signal, sys
import jaxbandits as jb

def child(call):
    if not os.fork():
        signal.alarm(60)
        try:
            print(call(), flush=True)
        except jb.InputError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()

start = jb.Bandit
child(lambda: start("model", ["a"]).choose())
bandit = start("model", ["a"])
bandit.choose()
for call in (bandit.choose, bandit.summary, lambda: start("model")):
    child(call)
"""


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
        link.request("GET", path)
        response = link.getresponse()
        return response.status, json.load(response)


def test_the_manuals_workers_share_their_evidence(write, beta_model):
    jb.save_model("clicks.safetensors", beta_model)
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    command = [sys.executable, "-c", next(b for b in blocks if "def application" in b) + SERVE]
    with contextlib.ExitStack() as stack:

        def start():
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            worker = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(worker.kill)
            return worker

        ports = [int(worker.stdout.readline()) for worker in (start(), start())]
        chosen = [get(ports[turn % 2], "/choose")[1] for turn in range(40)]
        for turn, arm in enumerate(chosen[:30]):
            assert get(ports[turn % 3 == 0], f"/reward?arm={arm}&value={turn % 2}")[0] == 200
        assert get(ports[0], "/reward?arm=pink&value=1") == (400, "unknown arm 'pink'")
        for _ in range(2):
            time.sleep(1.1)
            for port in ports:
                get(port, "/summary")
        for port in ports:
            for row in get(port, "/summary")[1]:
                expected = chosen[:30].count(row["arm"]), chosen[30:].count(row["arm"])
                assert (row["pulls"], row["pending"]) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_it_works_or_says_what_to_do(write, beta_model):
    jb.save_model("model", beta_model)
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, check=True)
    early, *late = done.stdout.splitlines()
    assert early == "a"
    assert ["load models in each worker" in line for line in late] == [True] * 3
