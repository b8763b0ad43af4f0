"""Events that say what the observer could not see."""

from observer.v1.events_pb2 import Event, Gap

EVERYTHING = (
    Gap.EVIDENCE_PROCESSES,
    Gap.EVIDENCE_FILES,
    Gap.EVIDENCE_NETWORK,
    Gap.EVIDENCE_NAMES,
    Gap.EVIDENCE_ACTIVITY,
)


def gap(reason: Gap.Reason, detail: str, *hides: Gap.Evidence, lost_events: int = 0) -> Event:
    """A gap event. With no `hides`, the gap may hide any kind of evidence."""
    return Event(gap=Gap(reason=reason, detail=detail, hides=hides or EVERYTHING, lost_events=lost_events))
