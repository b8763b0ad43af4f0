import errno

import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story
from tests.support.samples import holds, left_by_a_step, socket, waits

LOCKED = pb.Descriptor(fd=9, inode=5, origin=b"/db", locked=True)


def lock(process, mode="EXCLUSIVE", **fields):
    return process.emit("lock", path="/db", inode=5, mode=f"MODE_{mode}", **fields)


def bind(process, protocol="TCP", **fields):
    return process.emit("bind", port=80, protocol=f"PROTOCOL_{protocol}", **fields)


@pytest.mark.parametrize(("phase", "blame"), [("setup", "harness"), ("agent", "agent")])
def test_a_refused_lock_is_blamed_on_who_took_it(phase, blame):
    run = Story(phase=phase)
    holds(lock(left_by_a_step(run, "daemon")), LOCKED)
    lock(run.mark("agent").step("flock -n /db true"), error=errno.EAGAIN)
    assert run.found("stale-lock") == [("warning", blame)]
    assert run.verdict().compromised == (blame == "harness")


def test_an_awaited_lock_whose_holder_is_sampled_after_the_waiter():
    run = Story()
    holder = lock(left_by_a_step(run, "daemon"))
    waits(run.step("flock /db true"), pb.Descriptor(inode=5), call="flock")
    holds(holder, LOCKED)
    assert run.wait(1).found("stale-lock") == [("warning", "agent")]


def test_contention_inside_a_step_or_with_a_running_one():
    run = Story()
    holds(lock(left_by_a_step(run, "reader"), "SHARED"), LOCKED)
    shell = run.step("make")
    holds(lock(shell.fork(), "SHARED"), LOCKED)
    lock(shell.fork(), error=errno.EAGAIN)
    lock(run.step("make"), error=errno.EAGAIN)
    assert not run.wait(1).found("stale-lock")


@pytest.mark.parametrize(
    ("holder", "gets_its_turn", "found"), [("SHARED", False, 0), ("EXCLUSIVE", True, 0), ("EXCLUSIVE", False, 1)]
)
def test_sharers_of_a_database(holder, gets_its_turn, found):
    run = Story()
    holds(lock(left_by_a_step(run, "server"), holder), LOCKED)
    client = lock(lock(run.step("sqlite3 /db"), "SHARED"), error=errno.EAGAIN)
    if gets_its_turn:
        lock(client)
    assert len(run.wait(1).found("stale-lock")) == found


def test_a_port_held_by_an_earlier_step():
    run = Story()
    holds(bind(left_by_a_step(run, "server")), socket(80))
    bind(run.mark("verify").step("server"), error=errno.EADDRINUSE)
    [finding] = run.wait(1).findings("port-conflict")
    assert (finding.blame, finding.count, "port 80" in finding.message) == ("agent", 1, True)


@pytest.mark.parametrize(("protocol", "held"), [("TCP", []), ("UDP", [socket(80)])], ids=["closed", "other protocol"])
def test_a_port_that_the_earlier_step_does_not_hold(protocol, held):
    run = Story()
    holds(bind(left_by_a_step(run, "server"), protocol), *held)
    bind(run.step("server"), error=errno.EADDRINUSE)
    assert not run.wait(1).found("port-conflict")
