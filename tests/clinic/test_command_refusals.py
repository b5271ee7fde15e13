"""A script that goes wrong gets a cause, and never a traceback or half an answer."""

import json
import sys

import pytest
from django.core.management import CommandError, call_command, load_command_class

from clinic import cli, exporting


@pytest.mark.parametrize("at", ["", "31/05/2014", "9999-12-31T23:59-12:00"])
def test_a_time_that_cannot_be_used_is_refused_in_json_too(patient, at, capsys):
    with pytest.raises(CommandError, match="is not") as refused:
        call_command("predict", "idh-pre", "--patient", "P1", "--at", at, "--json")

    assert json.loads(capsys.readouterr().out) == {"refusal": str(refused.value)}


def test_a_refused_import_prints_one_object(unit, tmp_path, capsys):
    with pytest.raises(CommandError, match="cannot be opened"):
        call_command("import_data", "labs", tmp_path / "missing.csv", "--json")

    assert json.loads(capsys.readouterr().out)["new"] == 0


def test_a_full_disk_is_named(unit, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporting, "csv_chunks", full)
    with pytest.raises(CommandError, match="No space left"):
        call_command("export_data", "labs")


@pytest.mark.parametrize(("name", "value"), [("EUVOLEM_HOME", __file__), ("EUVOLEM_TIME_ZONE", "London")])
def test_a_wrong_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "argv", ["euvolem", "export_data", "labs"])
    with pytest.raises(SystemExit, match=name):
        cli.main()


def test_an_unknown_family_exits_as_any_refusal_does(capsys):
    with pytest.raises(SystemExit) as ending:
        load_command_class("clinic", "train").run_from_argv(["euvolem", "train", "anaemia"])

    assert ending.value.code == 1
    assert "hydration" in capsys.readouterr().err
