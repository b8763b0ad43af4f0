from contextlib import closing

from structlog.testing import capture_logs

from observer.capture.decoding import Decoder, processes
from observer.capture.files.root import Root
from observer.capture.records import Header, Kind
from observer.v1.events_pb2 import Batch, Gap
from tests.support.made_up_secrets import PASSWORD

FORK = bytes(Header(kind=Kind.FORK, size=len(bytes(Header()))))


def decoded(records, environment=b""):
    with closing(Root()) as root, capture_logs() as log:
        decoder = Decoder(root, 0, run_id="one")
        decoder.context.redactor.learn(environment)
        return Batch.FromString(decoder.decode(records)).events, log


def test_every_malformed_record_is_a_gap_and_ever_fewer_are_logged():
    events, log = decoded(FORK * 500)
    assert [event.gap.reason for event in events] == [Gap.REASON_OBSERVER_FAULT] * 500
    assert [(line["run"], line["kind"], line["so_far"]) for line in log] == [("one", "fork", n) for n in (1, 10, 100)]


def test_records_whose_sizes_do_not_add_up_are_logged():
    [event], [line] = decoded(FORK + b"x")
    assert event.gap.lost_events == 1 and "do not add up" in line["cause"]


def test_the_cause_is_short_escaped_and_free_of_secrets(monkeypatch):
    def fail(record):
        raise ValueError(f"\x1b[2J\n{PASSWORD} " + "x" * 1000)

    monkeypatch.setattr(processes, "fork", fail)
    _, [line] = decoded(FORK, f"A_TOKEN={PASSWORD}".encode())
    assert line["cause"].startswith("ValueError: \\x1b[2J\\n[redacted] x") and len(line["cause"]) == 200
