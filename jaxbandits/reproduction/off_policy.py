"""`evaluate` against known values: on logs made from labelled tables, and on a real test."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import special

from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import Progress, silent
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_features
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.logged import Logged, read_logged
from jaxbandits.data.sources import open_sheet
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.report import Report
from jaxbandits.evaluation.reports import Row
from jaxbandits.live.judging import judge
from jaxbandits.live.targets import Target
from jaxbandits.live.valuation import Valuation
from jaxbandits.reproduction.workspace import Workspace

_POLICIES = ("even_split", "commonest label", "classifier", "learned")
_ESTIMATES = ("value", "low", "high", "ips", "snips")
_POPULATION = 10_000
_BATCH = 100
_OUTCOMES = ("visit", "conversion", "spend")

Logger = Callable[[np.random.Generator, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From (random, features `[B, D]`, grams `[K, D, D]`, sums `[K, D]`) to probabilities `[B, K]`."""


def _fixed(_: object, features: np.ndarray, grams: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """An arbitrary preference that depends on the context and never learns."""
    tastes = np.random.default_rng(0).normal(size=sums.shape) / features.shape[1] ** 0.5
    return 0.8 * special.softmax(features @ tastes.T, axis=1) + 0.2 / len(sums)


def _square_cb(_: object, features: np.ndarray, grams: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Inverse gap weighting on a ridge regression per arm, ever greedier."""
    scores = features @ np.linalg.solve(grams, sums[..., None])[..., 0].T
    gaps = scores.max(axis=1, keepdims=True) - scores
    shares = 1 / (len(sums) + np.sqrt(len(sums) * grams[:, 0, 0].sum()) * gaps)
    shares[np.arange(len(shares)), scores.argmax(axis=1)] += 1 - shares.sum(axis=1)
    return shares


def _thompson(
    random: np.random.Generator, features: np.ndarray, grams: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Blind to the context, with a tenth of the traffic spread evenly."""
    draws = random.beta(1 + sums[:, 0], grams[:, 0, 0] - sums[:, 0], (200, len(sums)))
    best = np.bincount(draws.argmax(axis=1), minlength=len(sums)) / len(draws)
    return np.tile(0.9 * best + 0.1 / len(sums), (len(features), 1))


_LOGGERS: dict[str, Logger] = {"fixed": _fixed, "SquareCB": _square_cb, "Thompson": _thompson}


def _gather(
    random: np.random.Generator,
    logger: Logger,
    features: np.ndarray,
    labels: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The arms and propensities of a logger that learns after each batch."""
    width = features.shape[1]
    grams, sums = np.tile(np.eye(width), (count, 1, 1)), np.zeros((count, width))
    arms, propensities = np.zeros(len(labels), np.int64), np.zeros(len(labels))
    for start in range(0, len(labels), _BATCH):
        rows = slice(start, start + _BATCH)
        x = features[rows]
        shares = logger(random, x, grams, sums)
        taken = random.multinomial(1, shares)
        arms[rows], propensities[rows] = taken.argmax(axis=1), shares[taken > 0]
        grams += (taken.T[:, None] * x.T) @ x
        sums += taken.T @ (x * (arms[rows] == labels[rows])[:, None])
    return arms, propensities


def errors_on_logs(
    seed: int, path: str, logger: str, size: int, runs: int, progress: Progress = silent
) -> np.ndarray:
    """`[runs, policies, estimates]`, each less the true value; NaN where it gave a reason."""
    random = np.random.default_rng([seed, list(_LOGGERS).index(logger)])
    with open_sheet(path, Columns()) as sheet:
        names, labels = sheet.labels(sheet.find("label"))
        columns = read_features(sheet, [name for name in sheet.header.values() if name != "label"])
    people = random.permutation(len(labels))[:_POPULATION]
    labels, columns = labels[people], {name: column[people] for name, column in columns.items()}
    encoded = FeatureEncoder.fit(columns).encode(columns, len(people))
    features, truth = np.insert(np.float64(encoded), 0, 1, axis=1), np.eye(len(names))[labels]
    guesses = (features @ np.linalg.lstsq(features, truth)[0]).argmax(axis=1)
    tables = [
        np.full(truth.shape, 1 / len(names)),
        np.eye(len(names))[np.full(len(labels), np.bincount(labels).argmax())],
        0.9 * np.eye(len(names))[guesses] + 0.1 / len(names),
    ]
    known = [np.mean(np.sum(table * truth, axis=1)) for table in tables]

    errors = np.zeros((runs, len(_POLICIES), len(_ESTIMATES)))
    for run in range(runs):
        rows = random.integers(len(labels), size=size)
        arms, chances = _gather(random, _LOGGERS[logger], features[rows], labels[rows], len(names))
        contexts = {name: column[rows] for name, column in columns.items()}
        valuation = Valuation(
            Logged(list(names), arms, truth[rows, arms], chances, contexts), False, run
        )
        targets = [*(Target("arms", table[rows]) for table in tables), Target("learned")]
        judged = judge(valuation, dict(zip(_POLICIES, targets, strict=True)), Target("logging"))
        assert valuation.fit is not None
        predicted = valuation.fit.model.predict(valuation.encoder.encode(columns, len(labels)))
        by_fold = np.mean(predicted.argmax(axis=2) == labels, axis=1)
        values = np.array([*known, by_fold[valuation.folds.of_row].mean()])
        found = np.array([[row[key] for key in _ESTIMATES] for row in judged], float)
        errors[run] = found - values[:, None]
        progress(run + 1, runs)
    return errors


def _summary(errors: np.ndarray) -> Row:
    """Of `[answers, estimates]`."""
    value, low, high, ips, snips = errors.T
    coverage = np.mean((low <= 0) & (high >= 0))
    # By the delta method, on the same logs.
    ratio = np.sqrt(np.mean(value**2) / np.mean(ips**2))
    doubt = np.std(value**2 / np.mean(value**2) - ips**2 / np.mean(ips**2)) / (
        2 * len(value) ** 0.5
    )
    return {
        "coverage": coverage,
        "coverage_stderr": np.sqrt(coverage * (1 - coverage) / len(value)),
        "bias": value.mean(),
        "rmse": np.sqrt(np.mean(value**2)),
        "ips_rmse": np.sqrt(np.mean(ips**2)),
        "snips_rmse": np.sqrt(np.mean(snips**2)),
        "over_ips": ratio,
        "over_ips_stderr": ratio * doubt,
    }


def _emails(path: Path, seed: int) -> Iterator[Row]:
    """Each mail beside its rate in the test, and targeting. Gains are over the best mail."""
    for outcome in _OUTCOMES:
        with open_sheet(path, Columns()) as sheet:
            features = [name for name in sheet.header.values() if name not in ("arm", *_OUTCOMES)]
            log = read_logged(sheet, "arm", outcome, None, features)
        count = len(log.names)
        log = log._replace(propensities=np.full(len(log.arms), 1 / count))
        rates = np.bincount(log.arms, log.rewards) / np.bincount(log.arms)
        mails = [Target("arms", row[None]) for row in np.eye(count)]
        targets = dict(zip(log.names, mails, strict=True)) | {"learned": Target("learned")}
        rows = judge(Valuation(log, False, seed), targets, mails[rates.argmax()])
        for row, rate in zip(rows, [*rates, None], strict=True):
            yield {"outcome": outcome, "rate_in_test": rate} | row


def off_policy(workspace: Workspace) -> Report:
    """Coverage and errors by table, logging policy and valued policy; then the emails."""
    if workspace.data is None or not (folder := workspace.data / "visitors").is_dir():
        raise InputError("`data` must be the folder that holds visitors/")
    runs = workspace.sized(quick=5, reduced=100, paper=1000)
    rows, seed = [], workspace.seed
    for table in ("shuttle", "letter"):
        for logger in _LOGGERS:
            path, label = str(folder / f"{table}.csv"), f"{table}, {logger}"
            errors = workspace.piece(label, errors_on_logs, seed, path, logger, 5000, runs)
            for policy, own in zip(_POLICIES, errors.swapaxes(0, 1), strict=True):
                if len(answers := own[~np.isnan(own[:, 0])]):
                    case = {"table": table, "logger": logger, "policy": policy}
                    rows.append(case | {"logs": len(own), "answered": len(answers)})
                    rows[-1] |= _summary(answers)
    emails = list(_emails(folder / "emails.csv", seed))

    figure, (covered, erred, mailed) = plotting.panels(1, 3, size=(4.8, 6.0))
    coverages = {
        "{table}, {logger}: {policy}".format(**row): row["coverage"]
        + np.array([0, -1, 1]) * row["coverage_stderr"]
        for row in rows
    }
    plotting.plot_intervals(covered, coverages, "Coverage of 95% intervals")
    covered.axvspan(0.92, 0.98, color="grey", alpha=0.15, linewidth=0)
    covered.set_xlabel("share of logs, with one standard error")
    for key, name in (("rmse", "doubly robust"), ("ips_rmse", "IPS"), ("snips_rmse", "SNIPS")):
        erred.semilogx([row[key] for row in rows], -np.arange(len(rows)), "o", label=name)
    erred.set(yticks=[], ylim=covered.get_ylim(), xlabel="root mean square error")
    erred.set_xticks([0.003, 0.01, 0.03], ["0.003", "0.01", "0.03"])
    erred.tick_params(axis="x", which="minor", labelbottom=False)
    erred.set_title("Errors on the same logs", fontsize="medium")
    erred.legend(frameon=False, fontsize="small")
    visits = {
        row["policy"]: [row[key] for key in _ESTIMATES[:3]]
        for row in emails
        if row["outcome"] == "visit"
    }
    plotting.plot_intervals(mailed, visits, "Emails")
    mailed.set_xlabel("visits per customer, with 95% intervals")
    return Report.of("off_policy", figure, rows, emails=emails)
