"""The pages' commands and examples run as written, with a few steps of training in place of the default."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from cases import config_of

from lowdiff.config import leaves
from lowdiff.parts import CONF
from lowdiff.run import auto, fit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_HERE = [
    "README.md",
    *(f"docs/{name}.md" for name in ("synthetic", "tables", "questions", "runs", "config")),
]


@pytest.mark.parametrize("page", RUN_HERE)
def test_examples_run(page, tmp_path, monkeypatch):
    def briefly(settings, *arguments, **options):
        settings = auto._filled(settings, {"trainer.max_steps": 5, "size.M": 16})
        return auto.resolve(settings, *arguments, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fit, "resolve", briefly)
    monkeypatch.setattr("sys.argv", ["lowdiff-train"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    names, ran = {}, 0
    for language, code in re.findall(
        r"```(bash|python)\n(.*?)```", (ROOT / page).read_text(), re.S
    ):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("scripts/run", "lowdiff-train").splitlines():
            if (
                line.startswith("lowdiff-") and "experiment=" not in line
            ):  # test_studies.py runs those
                command, *arguments = shlex.split(line, comments=True)
                import_module(f"lowdiff.cli.{command.removeprefix('lowdiff-')}").main(arguments)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_reference_names_every_key_and_option():
    text = (ROOT / "docs" / "config.md").read_text()
    keys = [
        key
        for key in leaves(config_of())
        if not re.search(r"_target_|^(options|format|latent|metrics|loss|network|logger)", key)
    ]
    options = [
        path.stem
        for group in ("data", "latent", "network", "size", "loss", "sampler")
        for path in (CONF / group).iterdir()
    ]
    assert [name for name in (*keys, *options) if f"`{name}`" not in text] == []


def test_the_map_of_the_paper_names_real_code_and_tests():
    places = re.findall(r"`([\w/]+\.py)` `(\w+)`", (ROOT / "docs" / "paper.md").read_text())
    assert len(places) > 30
    for file, name in places:
        path = ROOT / ("tests" if "test_" in file else "src/lowdiff") / file
        assert re.search(rf"(def|class) {name}\b", path.read_text()), (file, name)
