"""The whole benchmark: its sections in order, and its report."""

import dataclasses
import platform
import tempfile
import time
from collections.abc import Callable, Collection
from importlib import metadata
from pathlib import Path

import numpy as np

from jaxbandits.benchmark import (
    floors,
    models,
    policies,
    practice,
    pytorch,
    rivals,
    targets,
    visitors,
)
from jaxbandits.benchmark.timing import Case, Timing, isolated, size_of, with_peak_memory
from jaxbandits.core.compilation import on_cpu
from jaxbandits.core.errors import InputError
from jaxbandits.core.progress import ProgressFactory, all_silent
from jaxbandits.evaluation import plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.reports import Row, Rows, csv_bytes, settings_bytes, text_table
from jaxbandits.simulation.execution import cpu_cores

SECTIONS: dict[str, Callable[[Path], list[Case]]] = {
    "training": models.cases,
    "policies": policies.cases,
    "scaling": policies.scaling_cases,
    "rivals": rivals.cases,
    "pytorch": pytorch.cases,
    "pytorch_training": pytorch.training_cases,
    "practice": practice.cases,
    "visitors": visitors.cases,
    "accelerator": rivals.accelerator_cases,
}
_NEED_NO_MODELS = {"scaling", "visitors", "pytorch_training"}
_SIDE_BY_SIDE = ("rivals", "pytorch", "pytorch_training")
_KERNELS = {
    models.ON_TASKS: (
        "diffts_unet",
        "diffts",
        "gittins",
        "thompson",
        "gts_full",
        "gts_diag",
        "ucb",
    ),
    models.ON_ITEMS: ("psar", "gittins", "thompson", "beta_ts"),
}
_RIVAL_PACKAGES = {"torch", "pymab", "xbandits", "mabwiser", "vowpalwabbit"}


@dataclasses.dataclass
class Report:
    """What was measured, by section, and the cases that could not be run, with the reason."""

    measured: dict[str, dict[tuple[str, str, str], Timing]]
    tables: dict[str, Rows]
    skipped: list[str]
    settings: dict[str, object]

    def text(self) -> str:
        """Every table, and what was skipped."""
        return "\n\n".join([*map(text_table, self.tables.values()), *self.skipped])

    def files(self) -> dict[str, bytes]:
        """The contents of the result files, by name."""
        files = {f"benchmark_{name}.csv": csv_bytes(rows) for name, rows in self.tables.items()}
        if "scaling" in self.measured:
            files["benchmark_scaling.png"] = _scaling_plot(self.measured["scaling"])
        settings = settings_bytes(self.settings | {"skipped": self.skipped})
        return files | {"benchmark_settings.json": settings}


def benchmark(
    sections: Collection[str] | None = None,
    progress: ProgressFactory = all_silent,
    data: Path | None = None,
) -> Report:
    """Runs these `SECTIONS`, by default all that suit the machine. Most need "training" too.

    With `data`, a folder that holds visitors/, "visitors" also plays its labelled tables.
    """
    if unknown := set(sections or ()) - set(SECTIONS):
        raise InputError(f"unknown section {unknown.pop()!r}: choose from {', '.join(SECTIONS)}")
    # This process leaves the accelerator to those that it starts.
    is_cpu, started = isolated(on_cpu), time.perf_counter()
    chosen = set(sections or [name for name in SECTIONS if name != "accelerator" or not is_cpu])
    needing_models = chosen - _NEED_NO_MODELS
    chosen |= {"training"} if needing_models else set()
    report = Report({}, {}, [], _machine())
    with tempfile.TemporaryDirectory() as name:
        for section in (section for section in SECTIONS if section in chosen):
            cases = SECTIONS[section](Path(name))
            cases += visitors.table_cases(data) if data and section == "visitors" else []
            if section == "training" and needing_models == {"pytorch"}:
                cases = [case for case in cases if case.work in pytorch.PRIORS]
            _run_section(report, section, cases, progress)
        derived = {
            "floors": _floors(Path(name), report.measured.get("policies", {})),
            "speed_ups": [
                row
                for part in _SIDE_BY_SIDE
                for row in targets.speed_up_rows(report.measured.get(part, {}))
            ],
            "limits": [
                row for part in report.measured.values() for row in targets.limit_rows(part)
            ],
        }
    report.tables |= {name: rows for name, rows in derived.items() if rows}
    report.settings["seconds"] = round(time.perf_counter() - started)
    return report


def _run_section(
    report: Report, section: str, cases: list[Case], progress: ProgressFactory
) -> None:
    measured, rows, tell = {}, [], progress(section)
    for index, case in enumerate(cases):
        tell(index, len(cases))
        try:
            timing = isolated(with_peak_memory, case)
        except ModuleNotFoundError as error:
            remedy = "pip install 'jaxbandits[benchmark]'"
            report.skipped.append(f"Skipped {case.work} by {case.by}: {error}. Run {remedy}.")
        except InputError as error:
            report.skipped.append(f"Skipped {case.work} by {case.by}: {error}")
        else:
            measured[case.work, case.size, case.by] = timing
            rows.append(_row(case, timing))
    tell(len(cases), len(cases))
    report.measured[section], report.tables[section] = measured, rows


def _row(case: Case, timing: Timing) -> Row:
    regret = stderr = None
    if timing.regret is not None and len(timing.regret) > 1:
        regret, stderr = map(float, estimate(timing.regret)[:2])
    figures = {name: value for name, value in vars(timing).items() if name != "regret"}
    described = {"work": case.work, "by": case.by, "size": case.size, "per": case.unit}
    return described | figures | {"regret": regret, "stderr": stderr}


def _floors(folder: Path, measured: targets.Measured) -> list[Row]:
    seconds = {
        (name, kind): timing.seconds
        for kind, names in _KERNELS.items()
        for name in names
        for (work, size, _), timing in measured.items()
        if work == name and size.startswith(f"{models.ARMS[kind]} arms")
    }
    return isolated(floors.floor_rows, folder, seconds) if seconds else []


def _scaling_plot(measured: targets.Measured) -> bytes:
    figure, axes = plotting.panels(1, len(policies.SCALES), size=(4.0, 3.4))
    for panel, (axis, values) in zip(axes, policies.SCALES.items(), strict=True):
        sizes = [policies.Size(**{axis: value}) for value in values]
        for name in policies.SCALED_POLICIES:
            seconds = [measured[name, size_of(*size), "jaxbandits"].seconds for size in sizes]
            panel.loglog(values, 1e6 * np.array(seconds), marker="o", label=name)
        fixed = [
            f"{value} {name}" for name, value in policies.Size()._asdict().items() if name != axis
        ]
        panel.set(xlabel=axis, ylabel="µs per decision", title=", ".join(fixed))
    axes[0].legend(frameon=False)
    return plotting.png_bytes(figure)


def _machine() -> dict[str, object]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "architecture": platform.machine(),
        "cores": cpu_cores(),
        "rivals": {name: installed[name] for name in sorted(_RIVAL_PACKAGES & installed.keys())},
    }
