"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from django.core.management import call_command, get_commands

from clinic import cli
from clinic.demo import simulation
from predictors.schema.kinds import KINDS
from tests.conftest import PASSWORD

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_notebook_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs/notebook.md", "python")), {})

    printed = capsys.readouterr().out
    assert "held-out C" in printed
    assert "1-year risk of death" in printed
    assert 0.5 < float(printed.split()[-1]) <= 1


def test_the_simulation_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate, sizes = simulation.simulate, []

    def in_miniature(size, **options):
        sizes.append(size)
        return simulate(simulation.TINY, **options)

    monkeypatch.setattr(simulation, "simulate", in_miniature)
    exec("\n".join(blocks(ROOT / "docs/simulation.md", "python")), {})

    assert sizes == [simulation.Size(current_patients=100)]
    assert {file.stem for file in (tmp_path / "records").iterdir()} == set(KINDS)
    assert len(list((tmp_path / "samples").iterdir())) == 3


def test_the_first_model_commands_lead_to_a_risk(shared_data, transactional_db, monkeypatch, capsys):
    monkeypatch.chdir(shared_data)
    monkeypatch.setenv("EUVOLEM_PASSWORD", PASSWORD)
    for line in "".join(blocks(ROOT / "docs/first-model.md", "sh")).splitlines():
        _, command, *arguments = shlex.split(line)
        if command != "serve":
            call_command(command, *arguments)

    printed = capsys.readouterr().out
    assert re.search(r"Systolic fall of 20 mmHg or more: \d+", printed)
    assert "For 31 May 2014, 08:00, by model" in printed


def test_the_help_and_the_manual_name_every_command():
    commands = {name for name, app in get_commands().items() if app == "clinic"}
    manual = (ROOT / "docs/commands.md").read_text(encoding="utf-8")

    assert "demo" in commands
    assert commands <= set(re.findall(r"\w+", cli.HELP))
    assert commands <= set(re.findall(r"`(\w+)", manual))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
