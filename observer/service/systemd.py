"""Tells systemd that a `Type=notify` service is ready, so that units ordered after it miss nothing."""

import os
import socket
from contextlib import suppress


def notify_ready() -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)
