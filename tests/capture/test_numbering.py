"""Numbering in C against the same work done with the protobuf library."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.capture.numbering import number
from observer.recording import WireBatch
from observer.v1.events_pb2 import Batch, Event, Mark, Open

times = st.just(0) | st.integers(0, 2**64 - 1)
# Lengths on both sides of the points where a length takes another byte.
paths = (st.integers(0, 140) | st.integers(16_350, 16_390)).map(lambda size: Open(path=b"a" * size))
events = st.builds(Event, time_ns=times, open=st.none() | paths) | st.just(Event(mark=Mark(meta={"a": "", "ab": ""})))


@given(st.lists(events, min_size=1, max_size=5), st.integers(1, 2**63) | st.just(126), times)
def test_the_result_is_the_deterministic_serialization_of_the_numbered_batch(events, first_seq, latest):
    batch = Batch(events=events)
    numbered = number(batch.SerializeToString(deterministic=True), first_seq, latest)
    for seq, event in enumerate(batch.events, first_seq):
        latest = max(latest, event.time_ns)
        event.seq, event.time_ns = seq, latest
    assert numbered == WireBatch.of(batch)


@pytest.mark.parametrize("wire", [b"\n", b"\n\x05ab", b"text", Batch(events=[Event(seq=1)]).SerializeToString()])
def test_anything_but_unnumbered_events_is_refused(wire):
    with pytest.raises(ValueError, match="not a Batch of unnumbered events"):
        number(wire, 1)
