"""docs/events.md against the protocol."""

import re

import pytest

from observer.v1.events_pb2 import Event, PathSource
from tests.support.machine import CHECKOUT

ROWS = {
    name: set(re.findall(r"`(\w+)`", fields))
    for names, fields in re.findall(r"^\| (`.*?) \|(.*?)\|", (CHECKOUT / "docs/events.md").read_text(), re.MULTILINE)[
        ::-1
    ]
    for name in re.findall(r"`(\w+)`", names)
}


@pytest.mark.parametrize("kind", list(Event.DESCRIPTOR.oneofs_by_name["kind"].fields), ids=lambda kind: kind.name)
def test_every_kind_is_listed_with_its_fields(kind):
    listed = ROWS["connect"] if ROWS[kind.name] == {"connect"} else ROWS[kind.name]
    assert listed == set(kind.message_type.fields_by_name)


def test_every_path_source_is_explained():
    assert {name.removeprefix("PATH_SOURCE_").lower() for name in PathSource.keys()[1:]} <= ROWS.keys()
