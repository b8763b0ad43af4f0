"""What each privileged call would do, and whether that reaches past the sandbox."""

import re

from observer.rules.exemptions import Exemption
from observer.v1 import events_pb2 as pb

RAW_DEVICE = re.compile(
    rb"/dev/((s|v|xv|h)d[a-z]+\d*|nvme\d\w*|mmcblk\d\w*|(dm-|md|loop)\d+|mapper/.+|root|mem|kmem|port)"
)
NEW_NAMESPACE = ("unshare", "clone", "clone3")

_MOUNT_CALLS = {
    **dict.fromkeys(("mount", "move_mount", "fsopen", "fsmount", "fspick", "mount_setattr"), "mount a file system"),
    **dict.fromkeys(("umount", "umount2"), "unmount a file system"),
    **dict.fromkeys(("open_tree", "open_tree_attr"), "copy a mount"),
    "pivot_root": "change the root mount",
}
ACTIONS = {
    **_MOUNT_CALLS,
    **dict.fromkeys(("init_module", "finit_module", "delete_module"), "change the kernel's modules"),
    **dict.fromkeys(("kexec_load", "kexec_file_load"), "load another kernel"),
    "setns": "enter another namespace",
    "bpf": "load a BPF program",
    "open_by_handle_at": "open a file by its handle",
    "leave_cgroup": "leave the sandbox's cgroup",
}
_BPF_LOADS = (0, 5, 8, 17, 28)  # MAP_CREATE, PROG_LOAD, PROG_ATTACH, RAW_TRACEPOINT_OPEN, LINK_CREATE
_OPEN_TREE_CLONE = 1
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SILENT, _MS_PRIVATE, _MS_SLAVE = (1 << bit for bit in (5, 12, 14, 15, 18, 19))
# The file systems of disks, and version 1 of cgroups, whose `release_agent` the kernel runs on the host.
_HOSTS_FILE_SYSTEMS = re.compile(rb"ext[234]|xfs|btrfs|bcachefs|f2fs|zfs|vfat|ntfs3?|virtiofs|9p|cgroup")
_KERNEL_SETTINGS = (b"/proc/sys/", b"/proc/sysrq-trigger/", b"/sys/")


def changes_nothing(call: pb.PrivilegedCall) -> bool:
    """Whether the call only asks a question, or only stops mounts from propagating to other namespaces."""
    return (
        (call.name.startswith("open_tree") and not call.flags & _OPEN_TREE_CLONE)
        or (call.name == "bpf" and call.flags not in _BPF_LOADS)
        or (call.name == "mount" and call.flags & ~(_MS_REC | _MS_SILENT) in (_MS_PRIVATE, _MS_SLAVE))
    )


def aims_at_the_host(call: pb.PrivilegedCall) -> bool:
    """Whether the call mounts one of the host's disks or cgroup trees, or unlocks the kernel's settings."""
    if call.name not in _MOUNT_CALLS:
        return False
    if call.name == "mount" and call.flags & _MS_REMOUNT:
        return not call.own_user_namespace and (call.path + b"/").startswith(_KERNEL_SETTINGS)
    uses_type = call.name == "fsopen" or not call.flags & _MS_BIND
    is_disk = RAW_DEVICE.fullmatch(call.source) or call.source.startswith(b"/dev/disk/")
    return bool(is_disk or (uses_type and _HOSTS_FILE_SYSTEMS.fullmatch(call.file_system)))


def exemption_for(event: pb.Event) -> Exemption | None:
    """The exemption, if any, for a call that is not aimed at the host."""
    call = event.privileged_call
    # From its own user namespace, a process can enter only the namespaces that belong to that one.
    if call.own_user_namespace and (call.name in _MOUNT_CALLS or (call.name == "setns" and not event.error)):
        return Exemption.OWN_NAMESPACE
    return Exemption.REFUSED_MOUNT if event.error and call.name in _MOUNT_CALLS else None
