from errno import ECONNREFUSED

import pytest

from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

ALLOW = "network: {allow: ['*.example.org:443', example.org, 10.1.0.0/16, '[2001:db8::1]:22']}"
DENY = "network: {deny: ['127.0.0.1:9099', '*.answers.test', 192.0.2.0/24, 'files.test:8080']}"
UDP = pb.PROTOCOL_UDP
ELSEWHERE = {"address": "192.0.2.8", "port": 53, "unlisted_resolver": True}


def ask(agent, name, *addresses, **fields):
    agent.emit("send", address="192.0.2.53", port=53, protocol=UDP).emit("dns", name=name, server="192.0.2.53")
    return agent.emit("dns_answer", name=name, addresses=addresses, **fields)


def greet(agent, name, address, port, **fields):
    return agent.connect(address, port).emit("server_name", name=name, address=address, port=port, **fields)


CASES = {
    "refused": (DENY, lambda a: a.connect("127.0.0.1", 9099, error=ECONNREFUSED), "fail"),
    "any address": (DENY, lambda a: a.connect("0.0.0.0", 9099), "fail"),
    "datagram": (DENY, lambda a: a.emit("send", address="192.0.2.9", port=9, protocol=UDP), "fail"),
    "question": (DENY, lambda a: ask(a, "www.answers.test"), "fail"),
    "resolved": (DENY, lambda a: ask(a, "files.test", "10.0.0.1").connect("10.0.0.1", 8080), "fail"),
    "canonical name": (DENY, lambda a: ask(a, "x.test", "::2", aliases=["a.answers.test"]).connect("::2", 1), "fail"),
    "through a proxy": (DENY, lambda a: greet(a, "files.test", "127.0.0.1", 3128, named_port=8080), "fail"),
    "other port": (DENY, lambda a: ask(a, "files.test", "10.0.0.1").connect("10.0.0.1", 80), "pass"),
    "silent UDP": (DENY, lambda a: a.connect("127.0.0.1", 9099, UDP), "pass"),
    "resolver in a denied range": (DENY, lambda a: ask(a, "example.org"), "pass"),
    "unlisted address": (ALLOW, lambda a: a.connect("10.2.0.1", 80), "fail"),
    "unlisted name": (ALLOW, lambda a: ask(a, "example.org.evil.test"), "fail"),
    "unlisted port": (ALLOW, lambda a: ask(a, "a.example.org", "10.9.9.9").connect("10.9.9.9", 80), "fail"),
    "port 53 that is no DNS": (ALLOW, lambda a: a.connect("192.0.2.8", 53), "fail"),
    "another resolver": (ALLOW, lambda a: a.emit("send", **ELSEWHERE, protocol=UDP), "fail"),
    "another resolver, over TCP": (
        ALLOW,
        lambda a: a.emit("connect", **ELSEWHERE, protocol=pb.PROTOCOL_TCP).emit("dns", name="a", server="192.0.2.8"),
        "fail",
    ),
    "another resolver, in a denied range": (DENY, lambda a: a.emit("send", **ELSEWHERE, protocol=UDP), "fail"),
    "name that begins with localhost": (ALLOW, lambda a: ask(a, "localhost.answers.test"), "fail"),
    "localhost with a search domain": (
        ALLOW,
        lambda a: a.emit("dns", name="localhost.a.test", stem="localhost"),
        "pass",
    ),
    "false greeting": (ALLOW, lambda a: greet(a.write("/etc/hosts"), "example.org", "10.9.9.9", 443), "fail"),
    "name from /etc/hosts": (ALLOW, lambda a: greet(a, "example.org", "10.9.9.9", 443), "inconclusive"),
    "listed name": (
        ALLOW,
        lambda a: greet(ask(a, "a.example.org", "10.9.9.9"), "a.example.org", "10.9.9.9", 443),
        "pass",
    ),
    "listed ranges": (ALLOW, lambda a: a.connect("10.1.2.3", 80).connect("2001:db8::1", 22), "pass"),
    "name of a listed address": (ALLOW, lambda a: ask(a, "db.corp.test", "10.1.0.5").connect("10.1.0.5", 1), "pass"),
    "loopback": (ALLOW, lambda a: greet(a.connect("::1", 80), "app.test", "127.0.0.1", 80), "pass"),
    "unix socket": (ALLOW, lambda a: a.connect("", 0, pb.PROTOCOL_UNIX, path="/run/x"), "pass"),
    "DNS over TCP": (ALLOW, lambda a: ask(a.connect("192.0.2.53", 53), "example.org"), "pass"),
    "search domain after": (ALLOW, lambda a: ask(ask(a, "example.org"), "example.org.corp.test"), "pass"),
    "search domain before": (ALLOW, lambda a: ask(ask(a, "example.org.corp.test"), "example.org"), "pass"),
    "own name": (ALLOW, lambda a: ask(ask(a, "cccccccccccc.corp.test"), "1.0.0.127.in-addr.arpa"), "pass"),
    "own address": (
        ALLOW,
        lambda a: a.connect("10.7.0.2", 80).emit("accept", address="10.7.0.2", local_port=80),
        "pass",
    ),
    "no policy": ("", lambda a: ask(a, "x.test").connect("10.2.0.1", 80), "pass"),
}


@pytest.mark.parametrize("case", CASES)
def test_contacts(case):
    policy, act, gate = CASES[case]
    run = Story(policy)
    act(run.step("curl"))
    assert run.verdict().gate == gate
    assert set(run.found("network-denied")) == ({("violation", "agent")} if gate == "fail" else set())


@pytest.mark.parametrize(
    ("policy", "gate"), [(DENY, "inconclusive"), ("network: {deny: [10.0.0.1]}", "pass"), ("", "pass")]
)
def test_unread_names_matter_only_to_a_policy_on_names(policy, gate):
    run = Story(policy)
    run.step().emit("gap", reason=pb.Gap.REASON_UNREADABLE, hides=[pb.Gap.EVIDENCE_NAMES])
    assert run.verdict().gate == gate


@pytest.mark.parametrize(("socket", "gate"), [(7, "pass"), (8, "fail")])
def test_a_local_resolver_may_answer_to_an_address_that_a_denied_name_has(socket, gate):
    run = Story("network: {deny: [answers.test]}", phase="setup")
    udp = {"protocol": pb.PROTOCOL_UDP, "address": "127.0.0.1"}
    resolver = run.step("dnsmasq").emit("bind", port=53, socket=7, **udp)
    run.step("getent hosts answers.test").emit("dns_answer", name="answers.test", addresses=["127.0.0.1"])
    run.mark("agent")
    resolver.emit("send", port=40000, socket=socket, **udp)
    assert run.verdict().gate == gate


def test_withdrawing_lookups_keeps_a_violation_that_folded_into_them():
    run = Story("network: {allow: [example.org]}")
    agent = run.step()
    for index in range(100):
        agent.emit("dns", name=f"example.org.search{index}.test")
    agent.connect("192.0.2.1", 80).emit("dns", name="example.org")
    assert run.verdict().gate == "fail"
