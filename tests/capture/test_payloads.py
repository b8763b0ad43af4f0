import contextlib
import ssl

import dns.message
import pytest
from hypothesis import given
from hypothesis import strategies as st

from observer.capture import payloads


def client_hello(name):
    wire = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), wire, server_hostname=name).do_handshake()
    return wire.read()


HELLO = client_hello("files.example.org")
QUESTION = dns.message.make_query("files.example.org", "AAAA", id=1).to_wire()
REQUEST = b"GET / HTTP/1.1\r\nHost: files.example.org\r\n\r\n"


def test_a_cut_hello_gives_the_whole_name_or_none():
    names = {found.name for size in range(len(HELLO)) if (found := payloads.server_name(HELLO[:size]))}
    assert names == {"files.example.org"}


def test_a_hello_split_over_records_is_read():
    pieces = [HELLO[at : at + 50] for at in range(5, len(HELLO), 50)]
    records = b"".join(HELLO[:3] + len(piece).to_bytes(2) + piece for piece in pieces)
    assert payloads.server_name(records).name == "files.example.org"


@pytest.mark.parametrize(
    ("data", "name", "port"),
    [
        (b"POST /a HTTP/1.0\nHOST:Example.ORG.\n\n", "example.org", 0),
        (b"GET http://me:pw@example.org:81/a HTTP/1.1\r\nHost: other.test\r\n\r\n", "example.org", 81),
        (b"GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n", "::1", 80),
    ],
)
def test_http_hosts(data, name, port):
    found = payloads.server_name(data)
    assert (found.name, found.named_port) == (name, port)


@pytest.mark.parametrize(
    "data",
    [b"", b"GET / HTTP/1.1\r\n\r\nHost: in.the.body", b"GET / HTTP/1.1\r\nHost: \x1b[31m\r\n", b"HTTP/1.1 200 OK\n"],
)
def test_other_bytes_name_nothing(data):
    assert payloads.server_name(data) is None


@given(st.sampled_from([HELLO, QUESTION, REQUEST]), st.integers(0, 200), st.binary(max_size=12), st.integers(0, 12))
def test_damaged_messages_never_raise_or_yield_control_characters(message, at, noise, dropped):
    data = message[:at] + noise + message[at + dropped :]
    found = [payloads.server_name(data), payloads.dns_answer(data), *payloads.dns_questions(data)]
    assert all(each.name.isprintable() for each in found if each)


@pytest.mark.parametrize(
    ("target", "kept"),
    [(b"/a/b.csv?token=x", b"/a/b.csv"), (b"http://example.org/a#b", b"/a"), (b"/a/" + b"b" * 300, b"/a/")],
)
def test_a_plain_requests_path_is_kept_without_its_query(target, kept):
    assert payloads.server_name(b"GET %s HTTP/1.1\r\nHost: example.org\r\n\r\n" % target).request_path == kept
