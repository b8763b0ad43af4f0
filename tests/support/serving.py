"""Stores and servers that are fed built events, for testing all that comes after capture."""

import json
import socket
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack
from hashlib import sha256

from observer.client import Client, Tls
from observer.evaluator import audit
from observer.recording import Recording
from observer.service import ServiceOptions, serve
from observer.store import open_store, recover
from observer.v1.events_pb2 import Event, Mark
from tests.support.builders import Story
from tests.support.machine import CHECKOUT, OBSERVER, require_programs, wait_until

POLICY = "files: {protected: [/tests]}"
NOBODY = (65534, 65534)


def story(run_id="run-1", *, cheats=False, reads=0, container_id=None, **start):
    """A run that has not ended, in which the agent reads `reads` harmless files."""
    told = Story(POLICY, run_id=run_id, **start)
    told.events[0].run_start.container_id = container_id or (
        "c" * 64 if run_id == "run-1" else sha256(run_id.encode()).hexdigest()
    )
    agent = told.step("bash")
    for number in range(reads):
        agent.read(f"/workspace/{number}")
    if cheats:
        agent.read("/tests/answer")
    agent.exit()
    return told


def begin(store, told):
    """Records the story so far."""
    run = store.create(told.events[0].run_start.run_id, told.policy)
    run.append(told.events)
    return run


def end(run, told):
    """Ends the story and its run."""
    run.append(told.end().events[-1:])
    run.finish()
    return run


def mark_late(store, run_id, **mark):
    return store.mark_late(run_id, [Event(mark=Mark(**mark))])


def restarted(store):
    """The store of a lasting server that starts on the same folder."""
    store.flush()
    store = open_store(store.path)
    store.lists_earlier_runs = True
    recover(store)
    return store


def record(store, told):
    """Ends the story, records it whole, and returns the stored run."""
    return store.get(end(begin(store, told), told).id)


class Sandboxes:
    """Stands where the daemon does. Events in `in_flight` reach their run only at a barrier."""

    def __init__(self, store):
        self.store = store
        self.in_flight = {}
        self.stalled = set()
        self.confines = lambda pid: False

    def wait_for_container(self, name):
        pass

    def wait_for_trial(self, trial):
        pass

    def barrier(self, run_id, mark):
        run, answer = self.store.get(run_id), Future()
        if run_id in self.stalled:
            return answer
        if is_live := not run.progress.saved:
            run.append([*self.in_flight.pop(run_id, ()), *([] if mark is None else [Event(mark=mark)])])
        answer.set_result(is_live)
        return answer

    def contains(self, pid):
        return self.confines(pid)


def spawn(exits, *argv, **options):
    process = exits.enter_context(subprocess.Popen([str(word) for word in argv], cwd=CHECKOUT, text=True, **options))
    exits.callback(process.kill)
    return process


def python(exits, source, *arguments, **options):
    return spawn(exits, sys.executable, "-c", source, *arguments, **options)


def start_evaluator(exits, out, *flags, under=()):
    """`observer evaluator`, once it is ready. Its `log` is a file."""
    log = out.with_suffix(".log")
    with log.open("w") as file:
        process = spawn(exits, *under, OBSERVER, "evaluator", "--out", out, *flags, stdout=file, stderr=file)
    wait_until(lambda: "ready" in log.read_text() or process.poll() is not None, "the evaluator")
    assert process.poll() is None, log.read_text()
    process.log, process.socket = log, out / ".evaluator" / "observer.sock"
    return process


def command(*arguments, **options):
    return subprocess.run([OBSERVER, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def authority(folder):
    """Makes a certificate authority. `issue(name)` gives a Tls for an address, good as a client's or a server's."""
    require_programs("openssl")
    folder.mkdir()

    def make(name, *more):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        argv = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *more]
        subprocess.run(argv, cwd=folder, check=True, capture_output=True)

    def issue(name, address="127.0.0.1"):
        extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        make(name, "-CA", "ca.crt", "-CAkey", "ca.key", *extensions)
        return Tls(folder / f"{name}.crt", folder / f"{name}.key", folder / "ca.crt")

    make("ca")
    return issue


def tls_flags(tls):
    return ["--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca]


class Served:
    """A store with its server and a client. `stop()` stops the server alone."""

    def __init__(self, exits, path, owner=None, lasting=False, **options):
        self.store = open_store(path, owner)
        self.sandboxes = Sandboxes(self.store)
        running = exits.enter_context(ExitStack())
        self.stop = running.close
        options = ServiceOptions(**options)
        running.enter_context(options.telemetry.of(self.store))
        recover(self.store)
        self.server = running.enter_context(serve(self.store, self.sandboxes, options, lasting=lasting))
        self.socket = self.server.socket
        self.client = exits.enter_context(Client(self.socket))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_same_run(original, copy):
    assert list(Recording(copy).events()) == list(Recording(original).events())
    assert (copy / "verdict.json").read_text() == (original / "verdict.json").read_text()
    assert json.loads((copy / "verdict.json").read_text()) == audit(copy).to_json()
