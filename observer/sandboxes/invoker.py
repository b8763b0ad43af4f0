"""The user on whose behalf the observer runs under sudo."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from observer.errors import InputError


class Invoker(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    environment: dict[str, str]


def invoker() -> Invoker | None:
    """The user who ran sudo. None unless this process is root, reached through sudo from another user."""
    uid, gid = os.environ.get("SUDO_UID", "0"), os.environ.get("SUDO_GID", "")
    if os.geteuid() or uid == "0":
        return None
    if not (uid.isdecimal() and (gid.isdecimal() or not gid) and max(int(uid), int(gid or 0)) < 2**32 - 1):
        raise InputError(f"SUDO_UID={uid} and SUDO_GID={gid} are not ids; unset them to run as root")
    try:
        user = pwd.getpwuid(int(uid))
    except KeyError:
        return Invoker(int(uid), int(gid or uid), [], {})
    group = int(gid or user.pw_gid)
    environment = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    return Invoker(user.pw_uid, group, os.getgrouplist(user.pw_name, group), environment)


@contextmanager
def rights_of(user: Invoker | None) -> Iterator[None]:
    """Acts as the user, to open what the user named. This affects every thread, so use it before others start."""
    if user is None:
        yield
        return
    gid, groups = os.getegid(), os.getgroups()
    os.setgroups(user.groups)
    os.setegid(user.gid)
    os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
