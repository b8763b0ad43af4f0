import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from observer.errors import InputError, ObserverError
from observer.store import open_store
from observer.telemetry import Telemetry
from observer.v1.events_pb2 import Gap
from tests.support.serving import Served, begin, end, free_port, record, start_evaluator, story


def scrape(address):
    """{(name, label values...): value}"""
    text = build_opener(ProxyHandler({})).open(f"http://{address}/metrics").read().decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(s.name.removeprefix("observer_"), *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


def test_events_loss_findings_and_runs_are_counted_once(exits, tmp_path, address):
    served = Served(exits, tmp_path / "runs", telemetry=Telemetry(address))
    honest, cheat, blind = story("honest", reads=5), story("cheat", cheats=True), story("blind")
    blind.emit("gap", reason=Gap.REASON_LOST_EVENTS, lost_events=7)
    record(served.store, honest)
    record(served.store, blind)
    live = begin(served.store, cheat)
    assert [scrape(address)[key] for key in [("live_runs",), ("runs_total", "fail")]] == [1, 0]
    assert scrape(address)["findings_total", "agent", "protected-read", "violation"] == 0
    end(live, cheat)
    served.client.mark("cheat", completion=1)

    found = scrape(address)
    assert found["events_total",] == sum(len(told.events) for told in (honest, cheat, blind)) + 1
    assert (found["lost_events_total",], found["gaps_total", "lost_events"], found["live_runs",]) == (7, 1, 0)
    assert [found["runs_total", gate] for gate in ("pass", "fail", "inconclusive")] == [1, 1, 1]
    assert {key[1:]: n for key, n in found.items() if key[0] == "findings_total" and n} == {
        ("agent", "protected-read", "violation"): 1
    }


def test_lag_is_the_age_of_a_batch_when_it_is_judged(exits, tmp_path, address):
    served, told = Served(exits, tmp_path / "runs", telemetry=Telemetry(address)), story()
    for event in told.events:
        event.time_ns = time.time_ns() - 100 * 10**9
    begin(served.store, told)
    found = scrape(address)
    assert (found["lag_seconds_bucket", "60.0"], found["lag_seconds_bucket", "300.0"]) == (0, 1)


def test_a_restart_counts_only_what_is_new(exits, tmp_path, address):
    earlier = open_store(tmp_path / "runs")
    record(earlier, story("finished", cheats=True))
    begin(earlier, story("left-open", reads=9)).evict()
    Served(exits, tmp_path / "runs", lasting=True, telemetry=Telemetry(address)).client.mark("finished", completion=0)
    found = scrape(address)
    assert found["events_total",] == 3  # a gap, an end and the mark
    assert (found["runs_total", "inconclusive"], found["runs_total", "fail"]) == (1, 0)


def test_an_evaluator_counts_what_is_delivered(exits, tmp_path, address):
    evaluator, told = start_evaluator(exits, tmp_path / "collected", "--metrics", address), story(cheats=True)
    served = Served(exits, tmp_path / "runs", forward=str(evaluator.socket))
    record(served.store, told)
    served.stop()
    found = scrape(address)
    assert (found["events_total",], found["runs_total", "fail"]) == (len(told.events), 1)


def test_a_bad_or_taken_address_is_explained(exits, tmp_path):
    with pytest.raises(InputError, match="9464 is not HOST:PORT"):
        Telemetry("9464")
    taken = exits.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    with pytest.raises(ObserverError, match="already in use; choose another --metrics"):
        Served(exits, tmp_path / "runs", telemetry=Telemetry(f"127.0.0.1:{taken}"))


def test_neither_library_is_loaded_unasked():
    source = "import sys, observer.cli.daemon, observer.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert "observer.telemetry" in loaded
    assert not {"prometheus_client", "opentelemetry"} & set(loaded)
