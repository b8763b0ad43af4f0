"""The decoder against records that no probe would write."""

from ctypes import sizeof

from hypothesis import given, settings
from hypothesis import strategies as st

from observer.capture.calls import CALLS, CALLS_BY_ID
from observer.capture.decoding import Decoder
from observer.capture.files.root import Root
from observer.capture.records import Blob, CallRecord, FileId, Kind, SocketRecord
from observer.capture.syscalls import ARCHITECTURES, _names
from observer.events import as_json
from observer.v1.events_pb2 import Batch, Gap
from tests.support.ring_records import record


def decoded(records):
    return Batch.FromString(Decoder(Root(), 0).decode(records)).events


blobs = st.builds(
    lambda data, state, skip: bytes(Blob(len(data), state, skip)) + data,
    st.binary(max_size=8) | st.sampled_from([b"/", b"/a/../b", b"/proc/1/root/x", b"\1\0a", b"\1\0\0"]),
    st.integers(0, 4),
    st.integers(0, 3),
)
fixed = st.sampled_from([0, 8, 16, sizeof(FileId), sizeof(SocketRecord), 64, sizeof(CallRecord), 112]).flatmap(
    lambda size: st.binary(min_size=size, max_size=size) | st.just(bytes(size))
)
records = st.builds(
    record,
    st.integers(0, len(Kind)) | st.just(Kind.CALL),
    st.builds(lambda body, rest: body + b"".join(rest), fixed, st.lists(blobs, max_size=4)),
    call=st.sampled_from(sorted(CALLS_BY_ID)),
    error=st.integers(0, 2),
    pid=st.integers(0, 1),
)


@settings(max_examples=400)
@given(st.lists(records, max_size=4).map(b"".join) | st.binary())
def test_any_bytes_give_events_or_a_gap(data):
    for event in decoded(data):
        assert as_json(event)["kind"]


def test_a_record_that_cannot_be_read_is_a_gap_and_its_neighbours_survive():
    whole = record(Kind.OPEN, bytes(FileId()) + bytes(Blob(2, 0, 0)) + b"/a")
    first, damaged, last = decoded(whole + record(Kind.EXEC, b"short") + whole)
    assert first.open.path == last.open.path == b"/a"
    assert (damaged.gap.reason, damaged.gap.lost_events) == (Gap.REASON_OBSERVER_FAULT, 1)
    assert decoded(whole[:-1])[0].gap.reason == Gap.REASON_OBSERVER_FAULT


def test_every_call_in_the_table_exists_on_some_architecture():
    known = {name for tables in ARCHITECTURES.values() for table in tables for name in _names(table).values()}
    assert CALLS.keys() - known == set()
