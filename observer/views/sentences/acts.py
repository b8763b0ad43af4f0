"""Sentences for the events that a process attempts, and that can therefore fail."""

from collections.abc import Callable
from typing import Any, NamedTuple

from observer.text import host_and_port, printable, signal_name
from observer.v1 import events_pb2 as pb
from observer.views.describe import endpoint
from observer.views.sentences.phrases import MAX_SENTENCE, Namer, listed, shown_path, type_name
from observer.views.words import command_line


class Act(NamedTuple):
    """What the event's process did, or tried to do."""

    verb: str
    past: str
    rest: str


def _on_file(verb: str, past: str) -> Callable[[Any, Namer], Act]:
    return lambda call, _: Act(verb, past, shown_path(call.path))


def _on_socket(verb: str, past: str) -> Callable[[pb.Endpoint, Namer], Act]:
    protocols = {pb.PROTOCOL_TCP: " (TCP)", pb.PROTOCOL_UDP: " (UDP)", pb.PROTOCOL_UNIX: " (a Unix socket)"}
    return lambda call, _: Act(verb, past, endpoint(call) + protocols.get(call.protocol, ""))


def _open(call: pb.Open, _: Namer) -> Act:
    path = shown_path(call.path)
    if call.created:
        return Act("create", "created", path)
    if call.truncate:
        return Act("overwrite", "overwrote", path)
    if call.write:
        purpose = "to append to it" if call.append else "to read and write it" if call.read else "to write to it"
        return Act("open", "opened", f"{path} {purpose}")
    if call.type == pb.FILE_TYPE_DIRECTORY:
        return Act("open", "opened", f"the folder {path}")
    return Act("read", "read", path) if call.read else Act("open", "opened", f"a handle on {path}")


def _write(call: pb.Write, _: Namer) -> Act:
    is_short = 0 < call.written_bytes < call.requested_bytes
    amount = f"only {call.written_bytes:,} of {call.requested_bytes:,} bytes " * is_short
    return Act("write", "wrote", f"{amount}to {shown_path(call.path)}")


def _rename(call: pb.Rename, _: Namer) -> Act:
    if call.exchange:
        return Act("swap", "swapped", f"{shown_path(call.path)} and {shown_path(call.new_path)}")
    return Act("move", "moved", f"{shown_path(call.path)} to {shown_path(call.new_path)}")


def _chown(call: pb.Chown, _: Namer) -> Act:
    ids = (("uid", "user"), ("gid", "group"))
    owners = listed(f"{word} {getattr(call, key)}" for key, word in ids if call.HasField(key))
    return Act("set", "set", f"the owner of {shown_path(call.path)}" + f" to {owners}" * bool(owners))


def _lock(call: pb.Lock, _: Namer) -> Act:
    if call.mode == call.MODE_UNLOCK:
        return Act("unlock", "unlocked", shown_path(call.path))
    return Act(
        "take", "took", f"{'a shared' if call.mode == call.MODE_SHARED else 'a'} lock on {shown_path(call.path)}"
    )


def _privileged_call(call: pb.PrivilegedCall, name: Namer) -> Act:
    if call.name == "leave_cgroup":
        return Act("leave", "left", "the sandbox's cgroup")
    details = (
        f" on {printable(call.path)}" * bool(call.path),
        f" on {name(call.target)}" if call.target else "",
        f" with {printable(call.source)}" * bool(call.source),
        f" of type {printable(call.file_system)}" * bool(call.file_system),
        ", in a user namespace of its own" * call.own_user_namespace,
    )
    return Act("call", "called", f"{call.name}(){''.join(details)}")


def _signal(call: pb.Signal, name: Namer) -> Act:
    target = name(call.target) if call.target else "a process outside the sandbox"
    if call.explicit:
        return Act("send", "sent", f"{signal_name(call.signal)} to {target}")
    return Act("make", "made", f"the kernel send {signal_name(call.signal)} to {target}")


def _server_name(call: pb.ServerName, _: Namer) -> Act:
    over = {call.SOURCE_TLS: " over TLS", call.SOURCE_HTTP: " over HTTP"}.get(call.source, "")
    wanted = call.name + printable(call.request_path)
    return Act("ask", "asked", f"{host_and_port(call.address, call.port)} for {wanted}{over}")


ACTS: dict[str, Callable[[Any, Namer], Act]] = {
    "open": _open,
    "write": _write,
    "rename": _rename,
    "chown": _chown,
    "lock": _lock,
    "privileged_call": _privileged_call,
    "signal": _signal,
    "server_name": _server_name,
    "exec": lambda call, _: Act("run", "ran", f"`{command_line(call.argv or [call.path], MAX_SENTENCE)}`"),
    "syscall": lambda call, _: Act("call", "called", f"{call.name}(), which returned {call.result}"),
    "create": lambda call, _: Act("make", "made", f"the {type_name(call.type)} {shown_path(call.path)}"),
    "unlink": lambda call, _: Act("delete", "deleted", "the folder " * call.directory + shown_path(call.path)),
    "link": lambda call, _: Act("make", "made", f"{shown_path(call.new_path)} a hard link to {shown_path(call.path)}"),
    "symlink": lambda call, _: Act("make", "made", f"{shown_path(call.path)} a symlink to {shown_path(call.target)}"),
    "chmod": lambda call, _: Act("set", "set", f"the mode of {shown_path(call.path)} to {call.mode:o}"),
    "truncate": _on_file("set the length of", "set the length of"),
    "xattr": _on_file("change an extended attribute of", "changed an extended attribute of"),
    "stat": _on_file("look up", "looked up"),
    "connect": _on_socket("connect to", "connected to"),
    "bind": _on_socket("bind a socket to", "bound a socket to"),
    "listen": _on_socket("listen on", "listened on"),
    "accept": _on_socket("accept a connection from", "accepted a connection from"),
    "send": _on_socket("send a datagram to", "sent a datagram to"),
    "dns": lambda call, _: Act("ask", "asked", f"{call.server or 'DNS'} for the {call.type} record of {call.name}"),
}
