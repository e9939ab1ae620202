"""What W&B was told, in a throw-away home. `wandb.init` is a stub; the variables stay offline."""

import os
import socket
from types import SimpleNamespace
from unittest import mock

import pytest
import wandb
from click.testing import CliRunner
from wandb.sdk import wandb_setup
from wandb.sdk.lib import wbauth

from lowdiff.cli import dashboard
from lowdiff.config.settings import LoggerSettings
from lowdiff.run import tracker

KEY = "a" * 40
OWN_HOST = "https://wandb.example.invalid"


@pytest.fixture
def tell(tmp_path, monkeypatch):
    """Gives W&B the settings of a process with this home and only the given variables."""
    for name in ("NETRC", "WANDB_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tracker, "_failed_hosts", set())
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a request was made"))

    def load(**variables):
        settings = wandb.Settings(settings_system=str(tmp_path / "settings"), root_dir=tmp_path)
        settings.update_from_system_settings()
        settings.update_from_env_vars(variables)
        monkeypatch.setattr(wandb_setup.singleton(), "_settings", settings)
        return settings

    return load


@pytest.fixture
def init(monkeypatch):
    """Keeps the settings that W&B would give each run. Set `refusal` to fail the online ones."""
    stub = SimpleNamespace(runs=[], refusal=None)

    def start(*, settings, mode, entity, project, name, **_):
        process = wandb_setup.singleton().settings
        assert process.mode == mode  # telemetry follows the process's mode
        own = process.model_copy()
        own.update_from_settings(settings)
        own.update_from_dict({"entity": entity, "project": project, "run_name": name})
        stub.runs.append(own)
        if stub.refusal and mode == "online":
            raise stub.refusal
        return mock.Mock(url="https://address/of/run")

    monkeypatch.setattr(wandb, "init", start)
    return stub


def track(folder, **logger):
    with tracker.Tracker(LoggerSettings(wandb=True, **logger), {}, folder):
        pass


def modes(init):
    return [run.mode for run in init.runs]


@pytest.mark.parametrize(
    ("command", "expected"), [("offline", ["offline"]), ("disabled", []), ("online", ["online"])]
)
def test_wandbs_commands_hold_for_a_user_who_is_logged_in(tell, init, tmp_path, command, expected):
    tell()
    from wandb.cli.cli import cli  # here, since importing it may write a log

    assert CliRunner().invoke(cli, [command]).exit_code == 0
    tell(WANDB_API_KEY=KEY)
    track(tmp_path)
    assert modes(init) == expected


@pytest.mark.parametrize(
    ("login", "host", "expected"),
    [
        (None, None, "online"),
        (OWN_HOST, OWN_HOST, "online"),
        (OWN_HOST, None, "offline"),
        (None, OWN_HOST, "offline"),
    ],
)
def test_a_login_counts_for_its_own_host(tell, init, tmp_path, capsys, login, host, expected):
    wbauth.write_netrc_auth(host=login or tell().base_url, api_key=KEY)
    (tmp_path / "settings").write_text(f"[default]\nbase_url = {host}\n" if host else "")
    tell()
    track(tmp_path)
    assert modes(init) == [expected]
    assert ("https://address/of/run" in capsys.readouterr().err) == (expected == "online")


@pytest.mark.parametrize("variables", [{}, {"WANDB_MODE": "online"}])
def test_without_a_login_the_mode_is_lowered_for_the_run_alone(
    tell, init, tmp_path, capsys, variables
):
    settings = tell(**variables)
    track(tmp_path)
    track(tmp_path)
    assert modes(init) == ["offline", "offline"]
    assert settings.mode == "online"
    assert ("not logged in" in capsys.readouterr().err) == bool(variables)


def test_an_unreachable_server_is_tried_once(tell, init, tmp_path, capsys):
    tell(WANDB_API_KEY=KEY)
    init.refusal = wandb.errors.CommError("timed out")
    track(tmp_path)
    track(tmp_path)
    assert modes(init) == ["online", "offline", "offline"]
    assert capsys.readouterr().err.count("(timed out). Logging offline") == 1


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_wandb_collects_nothing_by_itself(tell, init, tmp_path, monkeypatch, mode):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "0")  # also off, but not in lowdiff's spelling
    tell(WANDB_API_KEY=KEY, WANDB_MODE=mode, WANDB_SAVE_CODE="true", WANDB_CONSOLE="wrap")
    with tracker.Tracker(LoggerSettings(wandb=True), {}, tmp_path):
        assert os.environ["WANDB_ERROR_REPORTING"] == "false"
    assert os.environ["WANDB_ERROR_REPORTING"] == "0"
    (run,) = init.runs
    assert run.save_code is False and run.console == "off" and not run.x_save_requirements
    assert run.disable_git and run.x_disable_meta and run.x_disable_stats


def test_ctrl_c_at_the_start_leaves_the_process_as_it_was(tell, tmp_path, monkeypatch):
    settings = tell()
    monkeypatch.setattr(wandb, "init", mock.Mock(side_effect=KeyboardInterrupt))
    interrupted = tracker.Tracker(LoggerSettings(wandb=True), {}, tmp_path)
    with pytest.raises(KeyboardInterrupt), interrupted:
        pass
    assert settings.mode == "online"


def test_a_key_beats_wandbs_setting_which_beats_the_default(tell, init, tmp_path):
    tell()
    track(tmp_path / "sweep" / "3")
    (tmp_path / "settings").write_text("[default]\nentity = team\nproject = ours\n")
    tell(WANDB_NAME="told")
    track(tmp_path)
    track(tmp_path, entity="me", project="mine", name="chosen")
    assert [(run.entity, run.project, run.run_name) for run in init.runs] == [
        (None, "lowdiff", "sweep/3"),
        ("team", "ours", "told"),
        ("me", "mine", "chosen"),
    ]


@pytest.mark.parametrize("variables", [{}, {"WANDB_API_KEY": KEY, "WANDB_MODE": "offline"}])
def test_a_dashboard_is_saved_only_when_online(tell, tmp_path, variables):
    tell(**variables)
    with pytest.raises(SystemExit, match="wandb login"):
        dashboard.main([str(tmp_path)])
