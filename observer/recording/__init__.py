"""A run's events on disk, with the policy beside them. docs/recording.md gives the format."""

from observer.recording.format import (
    EVENTS_FILE,
    MAX_BATCH_BYTES,
    POLICY_FILE,
    SUMMARY_FILE,
    VERDICT_FILE,
    CutRecording,
    DamagedRecording,
)
from observer.recording.reader import Cursor, Recording
from observer.recording.writer import WireBatch, Writer

__all__ = [
    "EVENTS_FILE",
    "MAX_BATCH_BYTES",
    "POLICY_FILE",
    "SUMMARY_FILE",
    "VERDICT_FILE",
    "Cursor",
    "CutRecording",
    "DamagedRecording",
    "Recording",
    "WireBatch",
    "Writer",
]
