import errno
import re

import pytest

from observer.events import KINDS
from observer.v1 import events_pb2 as pb
from observer.views.sentences import sentence
from observer.views.sentences.acts import ACTS
from observer.views.sentences.facts import FACTS
from tests.support.builders import ids, message
from tests.support.views import HOSTILE

NAMES = {1: "cp", 2: "bash"}.get


def event(kind, error=0, **fields):
    return pb.Event(process=1, error=error, **{kind: message(kind, **fields)})


def test_every_kind_has_exactly_one_sentence():
    assert sorted([*ACTS, *FACTS]) == sorted(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sentence_is_one_printable_line_with_no_raw_field(kind):
    texts, numbers = {}, {}
    for field in pb.Event.DESCRIPTOR.fields_by_name[kind].message_type.fields:
        if field.type in (field.TYPE_BYTES, field.TYPE_STRING):
            text = HOSTILE.encode() + b"\xff" if field.type == field.TYPE_BYTES else HOSTILE
            texts[field.name] = text if isinstance(field.default_value, bytes | str) else [text]
        elif isinstance(field.default_value, int | float):
            numbers[field.name] = 1
    for error in (0, errno.EACCES, 2**32 - 1):
        assert sentence(event(kind, error, **texts, **numbers)).isprintable()
        for plain in (sentence(event(kind, error)), sentence(event(kind, error, **numbers))):
            assert len(plain.split()) > 2 and not re.search(r"[={}_\[]|True|None", plain)


@pytest.mark.parametrize(
    ("told", "expected"),
    [
        (event("open", path="/a", read=True), "cp read /a"),
        (
            event("open", errno.EACCES, path="/a", write=True, truncate=True),
            "cp tried to overwrite /a, and failed: permission denied (EACCES)",
        ),
        (
            event("connect", errno.EINPROGRESS, address="::1", port=80, protocol=pb.PROTOCOL_TCP),
            "cp began to connect to [::1]:80 (TCP)",
        ),
        (event("signal", signal=9, target=2, explicit=True), "cp sent SIGKILL to bash"),
        (
            event("descriptors", count=9, groups=[{"type": "FILE_TYPE_PIPE", "count": 8}, {"type": 1, "count": 1}]),
            "cp held 9 descriptors: 8 pipes and 1 file",
        ),
        (
            event("credentials", before=ids(5, 5, 5), after=ids(5, 0, 5)),
            "cp changed its effective user from 5 to root",
        ),
        (
            event("mark", phase=pb.PHASE_VERIFY, completion=1),
            "the harness began the verify phase and gave the reward 1",
        ),
        (pb.Event(seq=1), "an event of a kind that only a later release can read"),
    ],
)
def test_wording(told, expected):
    assert sentence(told, NAMES) == expected
