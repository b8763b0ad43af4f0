"""`run --image` against an engine that misbehaves."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

import pytest

from observer.errors import ObserverError
from observer.sandboxes.docker import command


def test_an_engine_that_never_creates_the_container_gives_a_clear_error(exits, tmp_path_factory, monkeypatch):
    is_over = threading.Event()

    class Engine(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"ApiVersion": "1.45"}).encode())

        def do_POST(self):
            is_over.wait()

    socket = tmp_path_factory.mktemp("engine") / "socket"
    server = exits.enter_context(ThreadingUnixStreamServer(str(socket), Engine))
    threading.Thread(target=server.serve_forever).start()
    exits.callback(server.shutdown)
    exits.callback(is_over.set)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    monkeypatch.setattr(command, "_ANSWER_SECONDS", 0.1)
    with pytest.raises(ObserverError, match=r"did not create the container.*timeout=0\.1"):
        command.ContainerCommand("image", ["true"], {})
