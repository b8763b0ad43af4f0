"""Adds marks to a run that is already stored, and revises its verdict."""

import hashlib
import os
import time
from collections.abc import Sequence

from observer.evaluator import Verdict
from observer.evaluator.late_marks import revised
from observer.policy import parse_policy
from observer.recording import DamagedRecording, WireBatch, Writer
from observer.store.files import store_results
from observer.store.progress import RunProgress, RunResult, RunUpdate
from observer.store.runs import StoredRun
from observer.store.writer import numbered
from observer.v1.events_pb2 import Batch, Event


def add_late_events(run: StoredRun, events: Sequence[Event]) -> RunUpdate:
    """Stores the events and the new verdict, or raises and leaves the run as it was."""
    with run.folder() as folder:
        folder.lock()
        summary = run.summary()
        with run.open_recording(writing=True) as recording:
            size = os.fstat(recording.fd).st_size
            if size != summary.size:
                raise DamagedRecording(f"the recording in {run.path} is not the one that was judged; restore it")
            batch, verdict = _judge(run, events)
            for event in batch.events:
                summary.take(event)
            writer = Writer(recording.fd, size)
            writer.append(batch)
            summary.size, summary.info.last_seq = writer.size, batch.events[-1].seq
            summary.take_verdict(verdict)
            try:
                seals = store_results(folder, recording, summary, verdict)
            except OSError:
                os.ftruncate(recording.fd, size)
                raise
    progress = RunProgress(summary.info, summary.size, summary.info.last_seq, saved=True)
    result = RunResult(verdict, is_first=False, seals=seals)
    return RunUpdate(progress, len(events), time.time_ns() - batch.events[0].time_ns, result=result)


def _judge(run: StoredRun, events: Sequence[Event]) -> tuple[Batch, Verdict]:
    # A verdict holds the hash of all its events, so their bytes are read again even when no rule has to run.
    digest, last_time_ns = hashlib.sha256(), 0
    for stored in map(WireBatch.of, run.batches()):
        digest.update(stored.data)
        last_time_ns = stored.last_time_ns
    batch = numbered(events, run.progress.stored_seq + 1, last_time_ns)
    digest.update(WireBatch.of(batch).data)
    policy = parse_policy(run.policy_text(), f"the policy stored in {run.path}")
    if verdict := revised(run.verdict(), batch.events, policy, digest.hexdigest()):
        return batch, verdict
    return batch, run.judge_again(batch)
