import os
import signal

import click
import pytest

from observer.cli.options.serving import serving_options
from observer.errors import InputError
from observer.store import Retention, open_store
from tests.support.machine import PATIENCE, wait_until
from tests.support.serving import record, start_evaluator, story


def parse(*flags):
    return click.command()(serving_options(lambda serving: serving))(flags, standalone_mode=False)


@pytest.mark.parametrize(
    ("size", "age", "limits"),
    [("20GB", "30d", (20 * 10**9, 30 * 86400)), ("1.5 kib", "90M", (1536, 5400)), ("2m", "0.5h", (2 * 10**6, 1800))],
)
def test_sizes_and_ages_have_units(size, age, limits):
    assert parse("--retain-size", size, "--retain-age", age).retention == Retention(*limits)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--retain-age", "30"], "with a unit"),
        (["--retain-size", "0GB"], "positive"),
        (["--group", "no-such-group"], "no group"),
        (["--listen", "7443"], "not HOST:PORT"),
        (["--listen", "127.0.0.1:7443"], "needs mutual TLS"),
        (["--listen", "0.0.0.0:7443", "--insecure-loopback"], "not on loopback"),
        (["--forward", "evaluator.example.org:7443"], "needs mutual TLS"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(flags, cause):
    with pytest.raises((InputError, click.BadParameter), match=cause):
        parse(*flags)


def test_a_running_server_applies_retention(exits, tmp_path):
    store = open_store(tmp_path / "runs")
    old, new = record(store, story("old")), record(store, story("new"))
    os.utime(old.path / "verdict.json", (1, 1))
    start_evaluator(exits, store.path, "--retain-age", "1d")
    wait_until(lambda: not old.path.exists(), "the old run to go")
    assert new.path.exists()


@pytest.mark.parametrize(("under", "stopped_by"), [(["env", "--default-signal=HUP"], "SIGHUP"), (["nohup"], "SIGTERM")])
def test_a_hang_up_stops_a_service_unless_it_runs_under_nohup(exits, tmp_path, under, stopped_by):
    evaluator = start_evaluator(exits, tmp_path / "runs", under=under)
    evaluator.send_signal(signal.SIGHUP)
    evaluator.send_signal(signal.SIGTERM)
    assert evaluator.wait(PATIENCE) == 0
    assert f"signal={stopped_by}" in evaluator.log.read_text()
