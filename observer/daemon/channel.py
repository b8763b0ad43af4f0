"""Carries messages between the supervisor and a worker. Both ends are the observer's own, so they use pickle."""

import pickle
import socket
import struct
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

_LENGTH = struct.Struct("Q")
_READ_BYTES = 1 << 20
_PIECES_PER_WRITE = 256


class Channel:
    """One end of a connection. Once the other end has closed, using it raises ConnectionError."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _READ_BYTES)
        self.socket = connection
        self._unsent: deque[memoryview] = deque()
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._received = bytearray()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, messages: Sequence[object], *, wait: bool) -> None:
        """Sends messages. Without `wait`, what does not fit in the socket is sent by the next call."""
        if messages:
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._unsent += (memoryview(_LENGTH.pack(len(data))), memoryview(data))
        flags = socket.MSG_NOSIGNAL | (0 if wait else socket.MSG_DONTWAIT)
        while self._unsent:
            try:
                sent = self.socket.sendmsg(islice(self._unsent, _PIECES_PER_WRITE), (), flags)
            except BlockingIOError:
                return
            while self._unsent and sent >= len(self._unsent[0]):
                sent -= len(self._unsent.popleft())
            if sent:
                self._unsent[0] = self._unsent[0][sent:]

    def receive(self, *, wait_for_rest: bool) -> list[Any]:
        """The messages that have arrived.

        A message that has arrived in part shows that the sender has more than fits in the socket. With
        `wait_for_rest`, all of that is taken too, so that a mark does not stay behind other sandboxes' records.
        """
        messages: list[Any] = []
        while True:
            flags = 0 if wait_for_rest and self._received else socket.MSG_DONTWAIT
            try:
                size = self.socket.recv_into(self._buffer, 0, flags)
            except BlockingIOError:
                return messages
            if not size:
                if messages:
                    return messages
                raise ConnectionResetError
            self._received += self._buffer[:size]
            self._unpack(messages)
            if not self._received:
                return messages

    def _unpack(self, messages: list[Any]) -> None:
        received = self._received
        while len(received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
            if len(received) < end:
                return
            with memoryview(received) as view:
                messages += pickle.loads(view[_LENGTH.size : end])
            del received[:end]
