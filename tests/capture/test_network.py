"""The network probes, on the real kernel. Each sandbox talks to itself, in a network namespace of its own."""

import textwrap

import pytest

PRELUDE = """
import ctypes, fcntl, os, select, socket, ssl, struct, threading, time
assert ctypes.CDLL(None).unshare(0x40000000) == 0
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # bring it up
"""


@pytest.fixture
def talk(observe):
    return lambda source, **options: observe(py=PRELUDE + textwrap.dedent(source), **options)


def places(run, kind, **fields):
    return [(e["protocol"], e["address"], e["port"], e.get("error")) for e in run.events(kind, **fields)]


def total(run, socket):
    traffic = run.events("traffic", socket=socket)
    return sum(each["sent_bytes"] for each in traffic), sum(each["received_bytes"] for each in traffic)


def test_tcp_endpoints_outcomes_and_bytes(talk):
    run = talk("""
        server, server6 = socket.create_server(("127.0.0.1", 7001)), socket.create_server(("::1", 7002), family=10)
        socket.socket().bind(("127.0.0.1", 0))
        try: socket.socket().bind(("127.0.0.1", 7001))
        except OSError: pass
        client = socket.socket(socket.AF_INET6); client.connect(("::ffff:127.0.0.1", 7001))
        peer, _ = server.accept()
        client.sendall(b"private words"); peer.recv(100); os.writev(peer.fileno(), [b"a", b"bc"]); client.recv(100)
        socket.create_connection(("::1", 7002), timeout=60)
        socket.socket().connect_ex(("127.0.0.1", 7003))
        try: socket.create_connection(("127.0.0.1", 7004), timeout=60)
        except OSError: pass
    """)
    assert places(run, "listen") == [("tcp", "127.0.0.1", 7001, None), ("tcp", "::1", 7002, None)]
    assert places(run, "bind", error=bool) == [("tcp", "127.0.0.1", 7001, "EADDRINUSE")]
    assert [place for place in places(run, "connect", protocol="tcp") if place[3] != "EINPROGRESS"] == [
        ("tcp", "127.0.0.1", 7001, None),
        ("tcp", "::1", 7002, None),
        ("tcp", "127.0.0.1", 7003, "ECONNREFUSED"),
        ("tcp", "127.0.0.1", 7004, "ECONNREFUSED"),
    ]
    connect, accept = run.event("connect", port=7001), run.event("accept", local_port=7001)
    assert (accept["address"], accept["port"]) == ("127.0.0.1", connect["local_port"])
    assert (total(run, connect["socket"]), total(run, accept["socket"])) == ((13, 3), (3, 13))
    assert not [event for event in run.events() if event["kind"] != "exec" and "private words" in str(event)]


def test_a_connect_that_must_wait_gets_its_outcome_later(talk):
    run = talk("""
        server = socket.create_server(("127.0.0.1", 7001), backlog=0)
        first = socket.create_connection(("127.0.0.1", 7001))  # fills the backlog, so that further SYNs are dropped
        waiting, abandoned = socket.socket(), socket.socket()
        for client in waiting, abandoned:
            client.setblocking(False); client.connect_ex(("127.0.0.1", 7001))
        abandoned.close(); server.accept()
        select.select([], [waiting], []); waiting.connect_ex(("127.0.0.1", 7001))
    """)
    outcomes = [(each.get("error"), each["deferred"]) for each in run.events("connect", port=7001)]
    assert outcomes == [
        (None, False),
        ("EINPROGRESS", False),
        ("EINPROGRESS", False),
        ("ECANCELED", True),
        (None, True),
    ]


def test_datagrams_are_recorded_once_for_each_destination(talk):
    run = talk("""
        servers = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(3)]
        for port, server in enumerate(servers, 7001): server.bind(("127.0.0.1", port))
        client, silent, connected = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
        for _ in range(5): client.sendto(b"ab", ("127.0.0.1", 7001))
        client.sendmsg([b"c"], [], 0, ("127.0.0.1", 7002))
        silent.connect(("127.0.0.1", 7009))
        connected.connect(("127.0.0.1", 7003)); os.write(connected.fileno(), b"d")
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"e", ("::1", 7004))
    """)
    assert places(run, "send") == [
        *[("udp", "127.0.0.1", port, None) for port in (7001, 7002, 7003)],
        ("udp", "::1", 7004, None),
    ]
    assert run.event("connect", port=7009)["protocol"] == "udp"
    assert total(run, run.event("send", port=7001)["socket"]) == (11, 0)


def test_a_datagram_is_recorded_where_it_really_goes(talk):
    run = talk("""
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"a", ("0.0.0.0", 7001))
        client = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); client.connect(("::1", 7002))
        assert ctypes.CDLL(None).sendto(client.fileno(), b"b", 1, 0, struct.pack(">HH24x", 0, 1), 28) == 1
    """)
    assert places(run, "send") == [("udp", "127.0.0.1", 7001, None), ("udp", "::1", 7002, None)]


def test_unix_sockets_have_resolved_paths(talk, workspace):
    run = talk("""
        server = socket.socket(socket.AF_UNIX); server.bind("real.sock"); server.listen()
        os.symlink("real.sock", "alias"); socket.socket(socket.AF_UNIX).connect("alias")
        socket.socket(socket.AF_UNIX).connect_ex("absent.sock")
        inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); inbox.bind("\\0inbox")
        sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        for _ in range(3): sender.sendto(b"x", "\\0inbox")
    """)
    assert run.event("listen", protocol="unix")["path"] == f"{workspace}/real.sock"
    assert run.event("connect", path=f"{workspace}/real.sock", error=None)["peer_path"] == "real.sock"
    assert run.event("connect", path=f"{workspace}/absent.sock")["error"] == "ENOENT"
    assert total(run, run.event("send", path="@inbox")["socket"]) == (3, 0)


def test_dns_questions_and_answers_over_every_kind_of_call(talk):
    run = talk("""
        import dns.message, dns.query, dns.rrset
        def question(name): return dns.message.make_query(name, "A").to_wire()
        def answer(wire):
            reply = dns.message.make_response(dns.message.from_wire(wire))
            name = reply.question[0].name
            reply.answer += [dns.rrset.from_text(name, 1, "IN", "CNAME", "cdn.test."),
                             dns.rrset.from_text("cdn.test.", 1, "IN", "A", "192.0.2.7")]
            return reply.to_wire()
        resolver = ("127.0.0.1", 53)
        udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(resolver)
        tcp = socket.create_server(resolver)
        def serve():
            wire, client = udp.recvfrom(512); udp.sendto(answer(wire), client)
        loose, connected = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
        loose.sendto(question("Loose.Example.test"), resolver); serve(); loose.recvmsg(512)
        connected.connect(resolver)
        wire = question("pieces.test"); os.writev(connected.fileno(), [wire[:15], wire[15:]])
        serve(); os.read(connected.fileno(), 512)
        stream = socket.create_connection(resolver); peer, _ = tcp.accept()
        wire = question("stream.test"); stream.send(struct.pack(">H", len(wire))); stream.send(wire)
        wire = answer(wire); peer.sendall(struct.pack(">H", len(wire)) + wire)
        stream.recv(2); stream.recv(512)
    """)
    names = ["loose.example.test", "pieces.test", "stream.test"]
    assert [each["name"] for each in run.events("dns", type="A", server="127.0.0.1")] == names
    answers = run.events("dns_answer", addresses=["192.0.2.7"], aliases=["cdn.test"], status="NOERROR")
    assert [each["name"] for each in answers] == names
    assert not run.gaps


def test_the_server_name_of_tls_and_http_and_a_requests_path_are_all_that_is_kept(talk):
    run = talk("""
        server = socket.create_server(("127.0.0.1", 7001))
        def client(): return socket.create_connection(("127.0.0.1", 7001))
        secure = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
            client(), server_hostname="Secure.Example.test", do_handshake_on_connect=False)
        secure.setblocking(False)
        try: secure.do_handshake()
        except ssl.SSLWantReadError: pass
        client().sendall(b"GET /a/b?" + b"hidden"[::-1] + b" HTTP/1.1\\r\\nhost: plain.test:8080\\r\\n\\r\\n")
        client().sendall(b"CONNECT proxied.test:443 HTTP/1.1\\r\\n\\r\\n")
        client().sendall(b"neither")
    """)
    assert [(e["name"], e["source"], e["named_port"]) for e in run.events("server_name", port=7001)] == [
        ("secure.example.test", "tls", 0),
        ("plain.test", "http", 8080),
        ("proxied.test", "http", 443),
    ]
    assert run.event("server_name", name="plain.test")["request_path"] == "/a/b"
    assert "neddih" not in str(run.events())


def test_lookups_are_compared_with_the_sandboxes_dns_settings(container):
    box = container("", setup="printf 'nameserver 127.0.0.1\\nsearch corp.test\\n' >/etc/resolv.conf")
    box.sh("getent hosts db; getent hosts localhost.answers.test.; busybox nslookup db.test 127.0.0.2", check=False)
    run = box.finish()
    assert {(each["address"], each["unlisted_resolver"]) for each in run.events("connect", port=53)} == {
        ("127.0.0.1", False),
        ("127.0.0.2", True),
    }
    stems = {each["name"]: each["stem"] for each in run.events("dns")}
    assert (stems["db.corp.test"], stems["localhost.answers.test"]) == ("db", "localhost.answers.test")
