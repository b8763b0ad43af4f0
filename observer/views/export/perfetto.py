"""Runs as a Perfetto trace of track events: one group of tracks for each run."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackDescriptor, TrackEvent

from observer.events import kind_of
from observer.recording import Recording
from observer.review.selection import Selection
from observer.text import clip, printable
from observer.views.describe import describe, is_noise
from observer.views.model import RunModel
from observer.views.stored import read_model
from observer.views.words import ending, result

_SHOWN_AS_SLICES = ("exit", "run_start", "run_end")
Moment = tuple[int, TrackEvent]


def write(selection: Selection, file: BinaryIO) -> None:
    trace = _Trace(file)
    for run_dir, verdict in selection.recorded().items():
        trace.add_run(run_dir, read_model(run_dir, verdict, limit=sys.maxsize))


class _Trace:
    """Writes a trace packet by packet, which works because a trace is only a list of packets."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._uuids = itertools.count(1)

    def add_run(self, run_dir: Path, model: RunModel) -> None:
        run = self._track(model.verdict.run_id, None)
        moments = list(self._overview(model, run))
        tracks = {0: self._track("Marks and gaps", run)}
        parents = {}  # The track of each command and step, by the number of the event that began it.
        for command in model.verdict.commands:
            parents[command.seq] = track = self._track(f"$ {clip(command.command, 60)}", run)
            facts = {"source": command.source, "name": command.name, "result": result(command)}
            moments += _slice(track, "command", command.command, *model.span(command), facts)
        for step in model.commands.other_steps:
            parents[step.seq] = track = self._track(f"Step {step.step}: {clip(step.command, 60)}", run)
            facts = {"actor": step.actor, "name": step.name, "result": result(step)}
            moments += _slice(track, "step", step.command, *model.span(step), facts)
        for row in model.processes.known.values():
            track = self._track(f"{printable(row.name)} {row.process.pid}", parents.get(row.command_seq, run))
            tracks[row.process.number] = track
            facts = {"pid": str(row.process.pid), "result": ending(row.process.code, row.process.signal)}
            end = model.now if row.ended is None else row.ended
            moments += _slice(track, "process", row.title, row.started, end, facts)
        start_ns = None
        for event in Recording(run_dir).events():
            start_ns = start_ns or event.time_ns
            is_housekeeping = event.step in model.commands.housekeeping and event.process not in tracks
            if not is_housekeeping and not is_noise(event) and (kind := kind_of(event)) not in _SHOWN_AS_SLICES:
                track, name = tracks.get(event.process, tracks[0]), " ".join(describe(event))
                moments.append((event.time_ns - start_ns, _instant(track, kind, name, {"seq": str(event.seq)})))
        for offset_ns, message in sorted(moments, key=lambda moment: moment[0]):
            self._packet(TracePacket(timestamp=(start_ns or 0) + offset_ns, track_event=message))

    def _overview(self, model: RunModel, run: int) -> Iterator[Moment]:
        track = self._track("Findings", run)
        for finding in model.verdict.findings:
            facts = {"message": finding.message, "severity": finding.severity, "blame": finding.blame}
            facts["evidence"] = " ".join(map(str, finding.evidence))
            yield _ns(model.offset(finding.time)), _instant(track, "finding", finding.rule, facts)
        track = self._track("Phases", run)
        for phase, start, end in model.phases:
            yield from _slice(track, "phase", phase, start, end, {})
        plots = {"CPU (cores)": model.cpu, "Memory (bytes)": model.memory, "Descriptors": model.descriptors}
        for name, series in plots.items():
            track = self._track(name, run, counter=True)
            for time, value, _ in series.points:
                yield _ns(time), TrackEvent(type=TrackEvent.TYPE_COUNTER, track_uuid=track, double_counter_value=value)

    def _track(self, name: str, parent: int | None, counter: bool = False) -> int:
        uuid = next(self._uuids)
        track = TrackDescriptor(uuid=uuid, parent_uuid=parent, name=printable(name), sibling_order_rank=uuid)
        if counter:
            track.counter.SetInParent()
        else:
            track.child_ordering = TrackDescriptor.EXPLICIT
        self._packet(TracePacket(track_descriptor=track))
        return uuid

    def _packet(self, packet: TracePacket) -> None:
        packet.trusted_packet_sequence_id = 1
        self._file.write(Trace(packet=[packet]).SerializeToString())


def _instant(track: int, category: str, name: str, facts: Mapping[str, str | None]) -> TrackEvent:
    event = TrackEvent(type=TrackEvent.TYPE_INSTANT, track_uuid=track, categories=[category], name=printable(name))
    for key, value in facts.items():
        if value:
            event.debug_annotations.add(name=key, string_value=printable(value))
    return event


def _slice(
    track: int, category: str, name: str, start: float, end: float, facts: Mapping[str, str | None]
) -> tuple[Moment, Moment]:
    begin = _instant(track, category, name, facts)
    begin.type = TrackEvent.TYPE_SLICE_BEGIN
    return (_ns(start), begin), (_ns(max(start, end)), TrackEvent(type=TrackEvent.TYPE_SLICE_END, track_uuid=track))


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
