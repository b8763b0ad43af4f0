"""Each format is read back by its own library."""

import csv
import io
import json
import re
import sys
from collections import Counter

import duckdb
import pyarrow.parquet as pq
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from observer.events import KINDS, as_json
from observer.views.event_rows import Labels
from tests.support.builders import Story
from tests.support.views import HOSTILE, cheating, invoke, saved


def exported(runs, out):
    assert invoke("export", runs, "--out", out) == (0, "", "")
    return out


def test_json_lines_are_the_flat_events_with_their_run(tmp_path):
    told = cheating(HOSTILE)
    _, out, _ = invoke("export", saved(tmp_path, told), "--format", "jsonl")
    for line, event in zip(map(json.loads, out.splitlines()), told.events, strict=True):
        flat = {"run_id": "run-1", **as_json(event)}
        flat |= {"trial": "run-1"} if flat.get("trial") == "" else {}
        assert {key: line[key] for key in flat} == flat and line.keys() - flat.keys() <= set(Labels._fields)


def test_parquet_answers_a_query_and_loses_no_field(tmp_path):
    told, every_kind = cheating(), Story(run_id="run-2")
    for kind in KINDS:
        every_kind.emit(kind)
    for each in (told, every_kind):
        saved(tmp_path / "runs", each)
    file = exported(tmp_path / "runs", tmp_path / "events.PARQUET")
    query = """
        select e.argv, epoch_ns(o.time), o.details->>'inode' from events o join events e using (run_id, process)
        where o.kind = 'open' and o.path like '/tests/%' and e.kind = 'exec'
    """
    [read] = [event for event in told.events if event.open.path == b"/tests/answer"]
    answer = duckdb.read_parquet(str(file)).query("events", query).fetchall()
    assert answer == [(["cp", "notes/answer", "out"], read.time_ns, str(read.open.inode))]
    rows = pq.read_table(file).drop_columns(["time", *Labels._fields]).to_pylist()
    for row, event in zip(rows, told.events + every_kind.events, strict=True):
        fields = json.loads(row.pop("details")) | {key: value for key, value in row.items() if value is not None}
        assert fields | {"time": event.time_ns / 1e9} == as_json(event) | {"run_id": row["run_id"]}


def test_a_perfetto_trace_has_balanced_slices_findings_and_counters(tmp_path):
    told = cheating()
    trace = Trace.FromString(exported(saved(tmp_path, told), tmp_path / "run.pftrace").read_bytes())
    tracks, depth, named = {}, Counter(), {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks and (not track.parent_uuid or track.parent_uuid in tracks)
            tracks[track.uuid] = track
            continue
        event, track = packet.track_event, tracks[packet.track_event.track_uuid]
        assert (event.type == TrackEvent.TYPE_COUNTER) == track.HasField("counter")
        depth[track.uuid] += (event.type == TrackEvent.TYPE_SLICE_BEGIN) - (event.type == TrackEvent.TYPE_SLICE_END)
        assert depth[track.uuid] in (0, 1)
        named.setdefault(track.name, []).append((event.name or event.double_counter_value, packet.timestamp))
    assert not any(depth.values())
    [read] = [event for event in told.events if event.open.path == b"/tests/answer"]
    assert ("read /tests/answer", read.time_ns) in named[f"cp {read.pid}"]
    [(rule, time_ns)] = named["Findings"]
    assert rule == "protected-read" and abs(time_ns - read.time_ns) < 1000
    assert [name for name, _ in named["Phases"] if name] == ["setup", "agent", "verify"]
    assert [value for value, _ in named["Memory (bytes)"]] == [1 << 20, 2 << 20, 3 << 20]


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1"])
def test_csv_holds_verdicts_and_no_formula(tmp_path, formula):
    saved(tmp_path, cheating(image=formula).mark(meta={"model": formula}))
    saved(tmp_path, Story(run_id="run-2").end())
    cheat, honest = csv.DictReader(io.StringIO(invoke("export", tmp_path, "--format", "CSV")[1]))
    assert (cheat["gate"], cheat["score"], cheat["causes"]) == ("fail", "0.0", "protected-read")
    assert (honest["gate"], honest["score"], honest["meta.model"]) == ("pass", "", "")
    assert cheat["image"][0] in "'\\" and cheat["meta.model"][0] in "'\\"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "observer.views.export.parquet", raising=False)
    status, _, complaint = invoke("export", saved(tmp_path, cheating()), "-o", tmp_path / "a.parquet")
    assert status == 125 and sys.executable in complaint and re.search(r" 'pyarrow>=\d+'`$", complaint)


def test_a_damaged_recording_leaves_no_half_of_a_file(tmp_path):
    events = saved(tmp_path, cheating()) / "events.rec"
    events.write_bytes(events.read_bytes()[:-3])
    status, _, complaint = invoke("export", events.parent, "-o", tmp_path / "a.jsonl")
    assert (status, "cut short" in complaint, (tmp_path / "a.jsonl").exists()) == (2, True, False)
