import pytest

from observer.events import KINDS
from observer.v1 import events_pb2 as pb
from observer.views.describe import describe, is_noise
from observer.views.words import duration, size
from tests.support.builders import message
from tests.support.views import HOSTILE


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_one_printable_line_whatever_its_text(kind):
    fields = {}
    for field in pb.Event.DESCRIPTOR.fields_by_name[kind].message_type.fields:
        if field.type in (field.TYPE_BYTES, field.TYPE_STRING):
            text = HOSTILE.encode() + b"\xff" if field.type == field.TYPE_BYTES else HOSTILE
            fields[field.name] = text if isinstance(field.default_value, bytes | str) else [text]
    event = pb.Event(**{kind: message(kind, **fields)})
    label, text = describe(event)
    assert label and text.isprintable()


def test_a_kind_from_a_later_release_is_noise():
    assert (describe(pb.Event(seq=1)), is_noise(pb.Event(seq=1))) == (("unknown", ""), True)


def test_quantities():
    assert [size(count) for count in (0, 999, 2048, 300 << 20)] == ["0 B", "999 B", "2.0 KiB", "300 MiB"]
    assert [duration(seconds) for seconds in (0.02, 3, 119.7, 7260)] == ["20 ms", "3.0 s", "2 min 0 s", "2 h 1 min"]
