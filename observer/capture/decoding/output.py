"""Captured output. It is held until a line is whole, so that no secret is split where the redactor would miss it."""

import re
from collections import Counter

from observer.capture.decoding.record import Context, RingRecord
from observer.capture.probes import OUTPUT_BYTES
from observer.capture.records import StreamRecord
from observer.secrets.context import KEY_BEGINS
from observer.v1 import events_pb2 as pb

_LAST_WORD = re.compile(rb"(?<!\S)\S*\Z")
_OPEN_KEY = re.compile(KEY_BEGINS + rb"(?>[^-]*(?:-[^-]+){0,16}-?)\Z")


class OutputBuffer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._held: dict[tuple[int, int], pb.Event] = {}
        self._spent: Counter[int] = Counter()

    def decode(self, record: RingRecord) -> None:
        body, step = record.body(StreamRecord), record.header.step
        if self._spent[step] > OUTPUT_BYTES:
            return
        self._spent[step] += body.bytes
        data, _ = record.pieces()
        truncated = len(data) < body.bytes or self._spent[step] > OUTPUT_BYTES
        earlier = self._held.pop((step, body.fd), None)
        data = earlier.output.data + data if earlier else data
        if truncated:
            ready, held = _LAST_WORD.sub(b"", data), b""
        else:
            end = key.start() if (key := _OPEN_KEY.search(data)) else data.rfind(b"\n") + 1
            ready, held = data[:end], data[end:]
        if ready or truncated:
            record.emit(output=pb.Output(fd=body.fd, data=self._context.redactor.text(ready), truncated=truncated))
        if held:
            record.emit(output=pb.Output(fd=body.fd, data=held))
            self._held[step, body.fd] = self._context.events.pop()

    def flush(self, step: int | None = None) -> None:
        """Emits the held output, of all steps or of one that has finished.

        The kernel still limits what its survivors write.
        """
        self._spent.pop(step or 0, None)
        for key in [key for key in self._held if step in (None, key[0])]:
            event = self._held.pop(key)
            event.output.data = self._context.redactor.text(event.output.data)
            self._context.events.append(event)
