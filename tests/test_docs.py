"""Runs every snippet of the manual: a page's blocks in order, in one folder and one namespace."""

import re
import shlex
from pathlib import Path

import pytest
from jaxbandits.launch.main import main

import jaxbandits as jb
from jaxbandits.reproduction.named import EXPERIMENTS
from jaxbandits.rules.catalog import POLICIES

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch):
    checked = jb.TrainingConfig.__post_init__

    def short(config):
        checked(config)
        object.__setattr__(config, "steps", min(config.steps, 3))

    monkeypatch.setattr(jb.TrainingConfig, "__post_init__", short)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "jaxbandits"
            main(arguments)


@pytest.mark.parametrize(
    ("page", "names"),
    [("api.md", jb.__all__), ("policies.md", POLICIES), ("reproducing.md", EXPERIMENTS)],
)
def test_the_reference_is_complete(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "BUILD.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
