"""What a practitioner waits for: tables, text, a live decision, and the commands."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb
import numpy as np

import jaxbandits as jb
from jaxbandits.benchmark import models, waits
from jaxbandits.benchmark.timing import Case, Timing, fastest, timed
from jaxbandits.data.text import embed_texts, load_encoder

_SENTENCE = "why this one small town will never look at its old library the same way again"


def _read_log(folder: Path, rows: int) -> Timing:
    path = folder / f"log-{rows}.csv"
    log = f"SELECT i // 100 AS task, i * 7 % 50 AS arm, random() AS reward FROM range({rows}) t(i)"
    duckdb.execute(f"COPY ({log}) TO ? (FORMAT csv)", [str(path)])
    columns = jb.Columns(task="task", arm="arm", reward="reward")
    return Timing(fastest(lambda: timed(lambda: jb.read_table(path, columns)))[0] / rows)


def _embed(folder: Path, count: int) -> Timing:
    encoder, random = load_encoder(), np.random.default_rng(0)

    def seconds() -> float:
        texts = [" ".join(random.choice(_SENTENCE.split(), 14)) for _ in range(count)]
        return timed(lambda: embed_texts(texts, encoder, cache_dir=folder / f"texts-{count}"))[0]

    first, second = seconds(), seconds()
    return Timing(second / count, first - second)


def _run_command(folder: Path, *arguments: str) -> Timing:
    """A second call, which finds what the first compiled."""
    command = [sys.executable, "-m", "jaxbandits.launch.main", *arguments]
    options = {"JAX_COMPILATION_CACHE_DIR": str(folder / f"compiled-{arguments[0]}")}
    call = partial(
        subprocess.run,
        command,
        cwd=folder,
        env=os.environ | options,
        check=True,
        capture_output=True,
    )
    first, second = timed(call)[0], timed(call)[0]
    return Timing(second, max(first - second, 0))


def cases(folder: Path) -> list[Case]:
    """Each on a small input and a large one, where it has a size."""
    rows = [
        Case("reading a log", f"{size:,} rows of CSV", "row", partial(_read_log, folder, size))
        for size in (10_000, 3_000_000)
    ]
    rows += [
        Case("embedding", f"{size} texts of 14 words", "text", partial(_embed, folder, size))
        for size in (8, 512)
    ]
    prior = f"--prior={models.model_path(folder, 'evidence_diffusion').name}"
    jobs = {
        "compare": "--problem=mixture_beta --policies=beta_ts,ucb --out=compared",
        "train": "--problem=mixture_beta --train_steps=100 --out=trained.safetensors",
        "inspect": f"{prior} --out=inspected",
        "reproduce": "--list",
    }
    helps = [(name, "--help") for name in (*jobs, "decide", "benchmark")]
    for command, flags in [*jobs.items(), *helps]:
        size = "--help" if flags == "--help" else "a small job"
        measure = partial(_run_command, folder, command, *flags.split())
        rows.append(Case(f"jaxbandits {command}", size, "call", measure))
    return rows + waits.cases(folder)
