import os
import time

import pytest

from observer.store import Retention, apply_retention, open_store
from tests.support.machine import wait_until
from tests.support.serving import Served, begin, end, record, story

HOUR = 3600


@pytest.fixture
def store(tmp_path):
    """Runs that ended 3, 2 and 1 hours ago and just now, each in its own trial, and a live one that is older."""
    store = open_store(tmp_path / "runs")
    begin(store, story("live"))
    for hours in range(4):
        record(store, story(f"{hours}h", trial=f"{hours}h"))
    store.flush()
    for path in store.path.rglob("*"):
        then = time.time() - HOUR * {"live": 9, "3h": 3, "2h": 2, "1h": 1}.get(path.parent.name, 0)
        os.utime(path, (then, then + ("trials" in path.parts)))
    return store


def kept(store):
    on_disk = sorted(path.parent.name for path in store.path.glob("*/events.rec"))
    assert on_disk == sorted(run.id for run in store.listing.runs())
    assert sorted(os.listdir(store.path / "trials")) == on_disk[:-1]
    return on_disk


def test_by_age(store):
    apply_retention(store, Retention(max_seconds=1.5 * HOUR))
    assert kept(store) == ["0h", "1h", "live"]


def test_by_size_the_oldest_goes_first(store):
    total = sum(path.stat().st_size for path in store.path.glob("*/*") if path.is_file())
    apply_retention(store, Retention(max_bytes=total))
    assert len(kept(store)) == 5
    apply_retention(store, Retention(max_bytes=total - 1))
    assert kept(store) == ["0h", "1h", "2h", "live"]


def test_no_limit_takes_a_live_run_even_of_another_daemon_or_one_that_just_ended(store):
    apply_retention(open_store(store.path), Retention(max_bytes=1, max_seconds=60))
    assert sorted(os.listdir(store.path)) == ["0h", "live", "trials"]


def test_runs_wait_for_their_delivery(store):
    store.get("2h").note_delivered()
    apply_retention(store, Retention(max_seconds=60), keep_undelivered=True)
    assert kept(store) == ["0h", "1h", "3h", "live"] and store.get("2h") is None


def test_only_the_observers_own_files_are_deleted(store, tmp_path):
    (store.path / "3h" / "notes.txt").touch()
    (store.path / "2h").rename(tmp_path / "elsewhere")
    (store.path / "2h").symlink_to(tmp_path / "elsewhere")
    apply_retention(store, Retention(max_seconds=60))
    assert os.listdir(store.path / "3h") == ["notes.txt"] and (tmp_path / "elsewhere" / "events.rec").exists()


def test_a_trials_runs_go_together(store):
    record(store, story("joins", trial="3h"))
    store.flush()
    apply_retention(store, Retention(max_seconds=1.5 * HOUR))
    assert sorted(run.id for run in store.listing.runs()) == ["0h", "1h", "3h", "joins", "live"]


def test_a_trial_keeps_its_runs_while_one_is_live(tmp_path):
    store = open_store(tmp_path / "runs")
    live = begin(store, told := story("honest", trial="t"))
    cheat, other = record(store, story("cheat", cheats=True, trial="t")), record(store, story("other", trial="u"))
    store.flush()
    apply_retention(store, Retention(max_seconds=0))
    assert (cheat.path.exists(), other.path.exists()) == (True, False)
    end(live, told)
    assert store.trials.verdict("t").gate == "fail"
    store.flush()
    apply_retention(store, Retention(max_seconds=0))
    assert not cheat.path.exists()


def test_retention_goes_on_after_any_failure(exits, tmp_path, monkeypatch):
    failures = [OSError("no disk"), RuntimeError("a bug")]
    rounds = []

    def tidy(*_, **__):
        rounds.append(len(failures))
        if failures:
            raise failures.pop()

    monkeypatch.setattr("observer.service.server.apply_retention", tidy)
    monkeypatch.setattr("observer.service.server._CHORE_SECONDS", 0.01)
    Served(exits, tmp_path / "runs", retention=Retention(max_seconds=1))
    wait_until(lambda: 0 in rounds, "a round after the failures")
