"""Events from users' own probes."""

from observer.capture.decoding.record import RingRecord
from observer.capture.records import UserRecord
from observer.text import decode
from observer.v1.events_pb2 import UserEvent


def user_event(record: RingRecord) -> None:
    body = record.body(UserRecord)
    event = UserEvent(
        name=decode(body.name),
        numbers={decode(number.name): number.value for number in body.numbers if number.name},
        text=record.context.redactor.text(body.text),
        # The kernel's string helpers keep the last byte for a NUL.
        text_truncated=len(body.text) >= UserRecord.text.size - 1,
    )
    record.emit(user_event=event)
