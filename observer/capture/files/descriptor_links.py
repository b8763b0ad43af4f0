"""Checks what the probes assume of a name that starts like /dev/stdout or /proc/self/fd/3."""

from observer.capture.files.resolver import DESCRIPTOR_LINKS, Resolver
from observer.capture.files.tree import is_private
from observer.capture.files.views import MountView


def leads_to_descriptor(resolver: Resolver, given: bytes, view: MountView | None, at: int) -> bool:
    """Whether the name really leads to a descriptor. A sandbox can replace the links in /dev, or mount over /proc."""
    in_dev = given.startswith(b"/dev/")
    if view is None:
        return resolver.trusts_dev or not in_dev
    if view.root is None or view.covers_own_folder_in_proc:
        return False
    if resolver.resolve_from_root(view, b"/proc", at, follow=False).path != b"/proc":
        return False
    if not in_dev:
        return True
    link = b"/".join(given.split(b"/")[:3])
    path = resolver.resolve_from_root(view, link, at, follow=False).path
    node = resolver.node(path) if is_private(path) else None
    return node.target == DESCRIPTOR_LINKS.get(link) if node else path == link and resolver.trusts_dev
