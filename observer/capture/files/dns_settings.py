"""The sandbox's own DNS settings, which tell a lookup by the system's resolver from a contact with some other host."""

import ipaddress
from contextlib import suppress

from observer.capture.files.root import Root

_MAX_BYTES = 16 << 10
_MAX_ENTRIES = 256


class DnsSettings:
    """All that /etc/resolv.conf has been seen to say. The harness may rewrite it, so nothing is forgotten."""

    def __init__(self, root: Root) -> None:
        self.is_known = False
        self.servers: set[str] = set()
        self._domains: set[str] = set()
        self._root = root

    def refresh(self) -> None:
        text = self._root.read(b"/etc/resolv.conf", _MAX_BYTES)
        # When a container ends, its mounts go, /proc among them. The image's file then shows in place of the real one.
        if text is None or not self._root.look(b"/proc/version"):
            return
        self.is_known = True
        for line in text.decode(errors="replace").lower().splitlines():
            keyword, *values = line.split() or [""]
            if len(self.servers) + len(self._domains) > _MAX_ENTRIES:
                break
            if keyword in ("search", "domain"):
                self._domains.update(value.strip(".") for value in values[:_MAX_ENTRIES])
            elif keyword == "nameserver" and values:
                with suppress(ValueError):
                    self.servers.add(str(ipaddress.ip_address(values[0].partition("%")[0])))

    def stem(self, name: str) -> str:
        """The name without the longest search domain that it ends in."""
        return min((name.removesuffix(f".{domain}") for domain in self._domains), key=len, default=name)
