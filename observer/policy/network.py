"""Network entries: a name, an address or a CIDR range, each with an optional port."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

DNS_PORT = 53
_HOST_AND_PORT = re.compile(r"\[(?P<bracketed>[^\]]+)\](?::(?P<port6>[^:]*))?|(?P<host>[^:]*):(?P<port>[^:]*)")


@lru_cache(maxsize=4096)
def parse_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(text: str) -> bool:
    """Whether the address is the local host's. A connection to 0.0.0.0 or :: reaches the local host too."""
    address = parse_address(text)
    return address is not None and (address.is_loopback or address.is_unspecified)


@dataclass(frozen=True)
class Destination:
    text: str
    name: str | None
    network: IPv4Network | IPv6Network | None
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        if "://" in text:
            raise ValueError(f"{text!r} is a URL; give only the host and port, such as example.org:443")
        host, port = text.strip(), None
        if split := _HOST_AND_PORT.fullmatch(host):
            host, port = split["bracketed"] or split["host"], split["port6"] or split["port"]
        if port not in (None, "*") and not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
            raise ValueError(f"{text!r} has a bad port; give one number from 1 to 65535")
        number = None if port in (None, "*") else int(port)
        try:
            return cls(text, None, ip_network(host, strict=False), number)
        except ValueError:
            name = host.lower().removesuffix(".")
        if not re.fullmatch(r"[a-z0-9_*?-]+(\.[a-z0-9_*?-]+)*", name) or re.fullmatch(r"\d[\d.*]*", name):
            raise ValueError(
                f"{text!r} is not an ASCII name, an address or a range; "
                "write it like *.example.org:443, 10.0.0.0/8 or [::1]:80"
            )
        return cls(text, name, None, number)

    def covers_name(self, name: str) -> bool:
        return self.name is not None and fnmatchcase(name, self.name)

    def covers_address(self, text: str) -> bool:
        if self.network is None:
            return self.name == "*" or (self.name == "localhost" and is_loopback(text))
        address = parse_address(text)
        if address is not None and address.is_unspecified:
            address = ip_address("127.0.0.1" if address.version == 4 else "::1")
        return address is not None and address in self.network

    def covers_port(self, port: int) -> bool:
        return self.port is None or self.port == port


def check_destination(text: str) -> str:
    Destination.parse(text)
    return text
