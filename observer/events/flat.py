"""Flattens an event by its descriptor, so that a new kind or field needs no code here."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from observer.linux import errno
from observer.text import decode
from observer.v1.events_pb2 import Event

KINDS: tuple[str, ...] = tuple(field.name for field in Event.DESCRIPTOR.oneofs_by_name["kind"].fields)

_Convert = Callable[[Any], Any]


def kind_of(event: Event) -> str:
    """The event's kind, or "unknown" for one that a later release added."""
    return event.WhichOneof("kind") or "unknown"


def error_name(number: int) -> str:
    """An errno's name, such as "ENOENT"."""
    return errno.errorcode.get(number) or f"E{number}"


def as_json(event: Event) -> dict[str, Any]:
    """The envelope and the kind's own fields as one object, with `time` in seconds since the epoch."""
    kind = event.WhichOneof("kind")
    line: dict[str, Any] = {"seq": event.seq, "time": event.time_ns / 1e9, "kind": kind or "unknown"}
    if pid := event.pid:
        line["pid"] = pid
    if process := event.process:
        line["process"] = process
    if step := event.step:
        line["step"] = step
    if kind:
        line.update(_fields(getattr(event, kind)))
    if error := event.error:
        line["error"] = error_name(error)
    return line


def _fields(message: Any) -> dict[str, Any]:
    fields = {}
    for name, optional, convert in layout(message.DESCRIPTOR):
        if optional and not message.HasField(name):
            continue
        value = getattr(message, name)
        if convert is None or (value := convert(value)) is not None:
            fields[name] = value
    return fields


@cache
def layout(descriptor: Any) -> list[tuple[str, bool, _Convert | None]]:
    """Each field's name, whether it may be absent, and the function that converts its value for JSON."""
    return [(field.name, field.has_presence, _converter(field)) for field in descriptor.fields]


def _converter(field: Any) -> _Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return lambda entries: dict(sorted(entries.items()))
    convert = _value_converter(field)
    # protobuf 6 added `is_repeated`, and 7 removed `label`.
    if not (field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED):
        return convert
    return list if convert is None else lambda values: list(map(convert, values))


def _value_converter(field: Any) -> _Convert | None:
    if field.type == FieldDescriptor.TYPE_BYTES:
        return decode
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        return _fields
    if field.type == FieldDescriptor.TYPE_ENUM:
        unspecified, *values = field.enum_type.values
        prefix = unspecified.name.removesuffix("UNSPECIFIED")
        words = {0: None} | {value.number: value.name.removeprefix(prefix).lower() for value in values}
        return lambda number: words.get(number, str(number))
    return None
