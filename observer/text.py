"""Turns what a sandbox wrote into text that is safe to show."""

from observer.linux import signal


def decode(data: bytes) -> str:
    """Decodes UTF-8, spelling any other byte as `\\xff`."""
    return data.decode(errors="backslashreplace")


def printable(text: str | bytes) -> str:
    """One line with no control or direction characters: each is spelled out, as `\\x1b` or `\\n`."""
    if isinstance(text, bytes):
        text = decode(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def signal_name(number: int) -> str:
    return signal.NAMES.get(number, f"signal {number}")


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def host_and_port(host: str, port: int) -> str:
    return printable(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
