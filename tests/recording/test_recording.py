import os
import random
import struct
import tracemalloc
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from observer.errors import InputError
from observer.evaluator import audit
from observer.recording import CutRecording, DamagedRecording, Recording, Writer, format, writer
from observer.v1.events_pb2 import Batch, Event, Open
from tests.support.recordings import write_recording
from tests.support.serving import story

FIXTURES = Path(__file__).with_name("fixtures")
EVENTS = story(reads=20).end().events


def write(folder, batches):
    """Returns the file's size after its header and after each batch."""
    folder.mkdir(exist_ok=True)
    (folder / "policy.yaml").write_text("{}")
    with open(folder / "events.rec", "wb") as file:
        out = Writer.begin(file.fileno(), "{}")
        sizes = [out.size]
        for events in batches:
            out.append(Batch(events=events))
            sizes.append(out.size)
    return sizes


def in_batches(events, size):
    return [events[start : start + size] for start in range(0, len(events), size)]


def read_until_damage(folder):
    events = []
    try:
        events.extend(Recording(folder).events())
    except DamagedRecording as error:
        return events, error
    return events, None


def with_record(folder, compressed):
    """A recording of one batch whose checksum is right, whatever it holds."""
    write(folder, [])
    body = format.FIRST_SEQ.pack(1) + compressed
    word = format.STARTS_FRAME | len(body)
    with open(folder / "events.rec", "ab") as file:
        file.write(format.RECORD_HEADER.pack(word, format.checksum(word, body)) + body)
    return folder


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("recording")


@given(size=st.integers(1, 30), frame_bytes=st.integers(1, 2000), start=st.integers(1, 30))
def test_reading_resumes_at_any_event(scratch, size, frame_bytes, start):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_FRAME_BYTES", frame_bytes)
        write(scratch, in_batches(EVENTS, size))
    assert list(Recording(scratch).events(start)) == EVENTS[start - 1 :]


def test_resuming_does_not_decode_earlier_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_FRAME_BYTES", 1)
    sizes = write(tmp_path, in_batches(EVENTS, 10))
    with open(tmp_path / "events.rec", "r+b") as file:
        os.pwrite(file.fileno(), b"damage", sizes[1] - 6)
    assert list(Recording(tmp_path).events(15)) == EVENTS[14:]
    assert "checksum" in str(read_until_damage(tmp_path)[1])


def test_a_cut_at_any_byte_keeps_the_whole_batches_and_never_passes(tmp_path):
    sizes = write(tmp_path, in_batches(EVENTS, 5))
    assert audit(tmp_path).gate == "pass"
    for size in reversed(range(sizes[-1])):
        os.truncate(tmp_path / "events.rec", size)
        events, error = read_until_damage(tmp_path)
        assert events == EVENTS[: 5 * sum(end <= size for end in sizes[1:])]
        if size in sizes:
            assert audit(tmp_path).gate == "inconclusive"
        else:
            assert isinstance(error, CutRecording if size > sizes[0] else DamagedRecording)


def test_any_changed_byte_is_noticed(tmp_path):
    write(tmp_path, in_batches(EVENTS, 5))
    sound, chance = (tmp_path / "events.rec").read_bytes(), random.Random(1)
    for index in range(len(sound)):
        changed = bytearray(sound)
        changed[index] ^= chance.randrange(1, 256)
        (tmp_path / "events.rec").write_bytes(changed)
        with pytest.raises(DamagedRecording):
            recording = Recording(tmp_path)
            assert recording.policy_text
            list(recording.events())


@given(st.binary(max_size=200), st.booleans(), st.integers(1, 3))
def test_nonsense_behind_a_right_checksum_is_only_ever_damage(scratch, data, compress, start):
    with_record(scratch, zstandard.compress(data) if compress else data)
    with pytest.raises(DamagedRecording):
        list(Recording(scratch).events(start))


def test_a_missing_or_repeated_batch_is_noticed(tmp_path):
    for batches in ([EVENTS[:5], EVENTS[10:]], [EVENTS[:5], EVENTS[:5]], [EVENTS[5:]]):
        write(tmp_path, batches)
        assert "missing or out of order" in str(read_until_damage(tmp_path)[1])


def test_a_decompression_bomb_is_refused_in_little_memory(tmp_path):
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=format.WINDOW_LOG)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    with_record(tmp_path, b"".join(stream.compress(bytes(1 << 20)) for _ in range(256)) + stream.flush())
    tracemalloc.start()
    _, error = read_until_damage(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "expands past the limit" in str(error) and peak < 64 << 20


def test_a_large_batch_is_split_and_an_oversized_event_changes_nothing(tmp_path):
    large = [Event(seq=seq, open=Open(path=bytes([seq]) * 100_000)) for seq in range(1, 61)]
    sizes = write(tmp_path, [large[:50]])
    with open(tmp_path / "events.rec", "r+b") as file:
        out = Writer(file.fileno(), sizes[-1])
        with pytest.raises(ValueError, match="too large"):
            out.append(Batch(events=[large[50], Event(seq=52, open=Open(path=bytes(4 << 20)))]))
        out.append(Batch(events=large[50:]))
    assert list(Recording(tmp_path).events()) == large


def test_tiny_batches_share_what_was_learnt_from_earlier_ones(tmp_path):
    events = story(reads=2000).events
    assert write(tmp_path, in_batches(events, 3))[-1] / len(events) < 25


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    (tmp_path / "events.rec").write_bytes(format.MAGIC + struct.pack("<I", 2))
    with pytest.raises(DamagedRecording, match=r"format version 2.*upgrade"):
        Recording(tmp_path)


def test_a_changed_or_missing_policy_is_not_used(tmp_path):
    write_recording(tmp_path, EVENTS, "files: {protected: [/workspace]}\n")
    (tmp_path / "policy.yaml").write_text("")
    with pytest.raises(DamagedRecording, match="has changed"):
        audit(tmp_path)
    (tmp_path / "policy.yaml").unlink()
    with pytest.raises(DamagedRecording, match="is missing"):
        audit(tmp_path)


def test_a_wrong_path_is_explained(tmp_path):
    write_recording(tmp_path / "runs" / "one", EVENTS, "{}")
    (tmp_path / "fifo").mkdir()
    os.mkfifo(tmp_path / "fifo" / "events.rec")
    causes = {"runs": "a folder of runs", "absent": "does not exist", ".": "folder of runs", "fifo": "regular file"}
    for name, cause in (causes | {"runs/one/policy.yaml": "holds no events.rec"}).items():
        with pytest.raises(InputError, match=cause):
            Recording(tmp_path / name)
    assert list(Recording(tmp_path / "runs" / "one" / "events.rec").events()) == EVENTS


def test_version_1_opens_whole():
    events = list(Recording(FIXTURES / "v1").events())
    assert [event.seq for event in events] == list(range(1, 32))
    assert (events[0].run_start.name, events[-4].open.path, events[-1].mark.completion) == ("box", b"/tests/answer", 1)
    assert list(Recording(FIXTURES / "v1").events(31)) == events[30:]
    assert [finding.rule for finding in audit(FIXTURES / "v1").findings] == ["protected-read"]


def test_an_event_that_no_observer_could_have_written_is_damage(tmp_path):
    forged = Event(seq=2, open=Open(path=b"/" + b"x" * (1 << 20)))
    write(tmp_path, [EVENTS[:1], [forged]])
    with pytest.raises(DamagedRecording, match="after event 1: an event is larger"):
        list(Recording(tmp_path).events())
