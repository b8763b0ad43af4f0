"""Takes a name out of the first bytes that a socket carried. The bytes themselves go no further."""

import re
from typing import TYPE_CHECKING

from observer.v1.events_pb2 import DnsAnswer, DnsQuestion, ServerName

if TYPE_CHECKING:
    import dns.message
    import dns.name

_TLS_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME_EXTENSION = 22, 1, 0
_REQUEST_LINE = re.compile(rb"([A-Z]{3,16}) (\S+) HTTP/1\.[01]\r?\n")
_HOST_HEADER = re.compile(rb"^host:[ \t]*(\S+)", re.IGNORECASE | re.MULTILINE)
_ABSOLUTE_TARGET = re.compile(rb"https?://(?:[^/]*@)?([^/?#]*)", re.IGNORECASE)
_PATH = re.compile(rb"(?:https?://[^/]*)?(/[^?#;]*)", re.IGNORECASE)
_MAX_PATH_BYTES = 256
_AUTHORITY = re.compile(rb"(?:\[([0-9a-f:.]{2,45})\]|([\w.-]{1,254}))(?::(\d{1,5}))?")


def _parse_dns(data: bytes) -> "dns.message.Message | None":
    # Slow to import, and most runs ask no resolver.
    import dns.exception
    import dns.message

    try:
        return dns.message.from_wire(data, ignore_trailing=True, continue_on_error=True)
    except (dns.exception.DNSException, ValueError):
        return None


def _text(name: "dns.name.Name") -> str:
    return name.to_text(omit_final_dot=True).lower()


def dns_questions(data: bytes) -> list[DnsQuestion]:
    message = _parse_dns(data)
    questions = message.question if message else []
    return [DnsQuestion(name=_text(asked.name), type=asked.rdtype.to_text(asked.rdtype)) for asked in questions]


def dns_answer(data: bytes) -> DnsAnswer | None:
    message = _parse_dns(data)
    if not message or not message.question:
        return None
    answer = DnsAnswer(name=_text(message.question[0].name), status=message.rcode().to_text(message.rcode()))
    for records in message.answer:
        kind = records.rdtype.to_text(records.rdtype) if records.rdclass == 1 else ""
        if kind in ("A", "AAAA"):
            answer.addresses.extend(record.address for record in records)
        elif kind == "CNAME":
            answer.aliases.extend(_text(record.target) for record in records)
    return answer


def _field(data: bytes, length_bytes: int) -> tuple[bytes, bytes]:
    """Splits off a TLS vector, or as much of it as is there."""
    end = length_bytes + int.from_bytes(data[:length_bytes])
    return data[length_bytes:end], data[end:]


def _tls_authority(data: bytes) -> bytes:
    handshake = b""
    while data[:1] == bytes([_TLS_HANDSHAKE]):  # a hello may be split over records
        fragment, data = _field(data[3:], 2)
        handshake += fragment
    if handshake[:1] != bytes([_CLIENT_HELLO]):
        return b""
    rest = handshake[4 + 2 + 32 :]  # past the type and length, the version and the random
    for length_bytes in (1, 2, 1):  # the session id, ciphers and compressions
        _, rest = _field(rest, length_bytes)
    extensions, _ = _field(rest, 2)
    while extensions:
        kind = int.from_bytes(extensions[:2])
        body, extensions = _field(extensions[2:], 2)
        if kind == _SERVER_NAME_EXTENSION:
            name, _ = _field(body[3:], 2)
            return name if len(name) == int.from_bytes(body[3:5]) else b""
    return b""


def _http_authority(data: bytes) -> bytes:
    if not (request := _REQUEST_LINE.match(data)):
        return b""
    if request[1] == b"CONNECT":
        return request[2]
    headers = re.split(rb"\n\r?\n", data, maxsplit=1)[0]
    found = _ABSOLUTE_TARGET.match(request[2]) or _HOST_HEADER.search(headers)
    return found[1] if found else b""


def _request_path(data: bytes) -> bytes:
    """A query often holds a token, so it is left out. So is a path that is too long, from its last whole part on."""
    request = _REQUEST_LINE.match(data)
    path = _PATH.match(request[2]) if request else None
    if not path or len(path[1]) <= _MAX_PATH_BYTES:
        return path[1] if path else b""
    return path[1][:_MAX_PATH_BYTES].rpartition(b"/")[0] + b"/"


def server_name(data: bytes) -> ServerName | None:
    is_tls = data[:1] == bytes([_TLS_HANDSHAKE])
    authority = _AUTHORITY.fullmatch((_tls_authority(data) if is_tls else _http_authority(data)).lower())
    if not authority:
        return None
    return ServerName(
        name=(authority[1] or authority[2]).decode().removesuffix("."),
        source=ServerName.SOURCE_TLS if is_tls else ServerName.SOURCE_HTTP,
        named_port=int(authority[3] or 0),
        request_path=b"" if is_tls else _request_path(data),
    )
