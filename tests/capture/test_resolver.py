"""The resolver against a real tree that has moved on since the calls that it is asked about."""

import os
import time
from contextlib import closing

import pytest

from observer.capture.files import survey
from observer.capture.files.resolver import Resolver
from observer.capture.files.root import Root
from observer.capture.probes import boot_time
from observer.v1.events_pb2 import PATH_SOURCE_JOINED, PATH_SOURCE_RESOLVED, PATH_SOURCE_UNKNOWN

LATER = 10**9


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tests/deep").mkdir(parents=True)
    (tmp_path / "work").mkdir()
    with closing(Root()) as root:
        root._fd = os.open(tmp_path, os.O_PATH)
        yield root


def resolve(resolver, given, base=b"/work", at=None, follow=False):
    base = b"" if given.startswith(b"/") else base
    return resolver.resolve(base, given, at or boot_time() + LATER, follow=follow)


@pytest.mark.parametrize(
    ("given", "follow", "path"),
    [
        (b"absolute/x", False, b"/tests/deep/x"),
        (b"absolute/../x", False, b"/tests/x"),
        (b"absolute", False, b"/work/absolute"),
        (b"absolute", True, b"/tests/deep"),
        (b"above//./deep/", False, b"/tests/deep"),
        (b"/../../tests/..", False, b"/"),
        (b"/proc/self/root/work/absolute/x", False, b"/tests/deep/x"),
    ],
)
def test_links_are_followed_inside_the_root(root, tmp_path, given, follow, path):
    (tmp_path / "work/absolute").symlink_to("/tests/deep")
    (tmp_path / "work/above").symlink_to("../../../../tests")
    assert resolve(Resolver(root), given, follow=follow).path == path


@pytest.mark.parametrize("given", [b"loop/x", b"/proc/7/cwd/x", b"/proc/7/fd/3/x", b"/proc/net/../root/tests/x"])
def test_loops_and_other_processes_links_are_unknown(root, tmp_path, given):
    (tmp_path / "work/loop").symlink_to("loop")
    assert resolve(Resolver(root), given).source == PATH_SOURCE_UNKNOWN


def test_a_link_made_after_the_call_is_not_followed(root, tmp_path):
    at = boot_time()
    time.sleep(0.001)
    (tmp_path / "work/build").symlink_to("/tests")
    assert resolve(Resolver(root), b"build/x", at=at)[:2] == (b"/work/build/x", PATH_SOURCE_JOINED)


def test_a_link_that_has_vanished_is_replayed_through_renames(root):
    resolver = Resolver(root)
    resolver.made(b"/work/a")
    assert resolve(resolver, b"a/link/x").path == b"/work/a/link/x"
    resolver.made(b"/work/a/link", b"../../tests")
    resolver.renamed(b"/work/a", b"/work/b", exchange=False)
    assert resolve(resolver, b"b/link/x")[:2] == (b"/tests/x", PATH_SOURCE_RESOLVED)
    resolver.removed(b"/work/b/link", directory=False)
    assert not resolver.misled
    assert resolve(resolver, b"b/link/x").path == b"/work/b/link/x"


def test_a_folder_is_remembered_only_until_something_on_its_way_changes(root):
    resolver = Resolver(root)
    assert resolve(resolver, b"a/b/x").path == b"/work/a/b/x"
    resolver.made(b"/work/other")
    assert b"/work//a/b/" in resolver.folders
    resolver.made(b"/work/a", b"/tests")
    assert resolve(resolver, b"a/b/x").path == b"/tests/b/x"
    resolver.made(b"/tests/b", b"deep")
    assert resolve(resolver, b"a/b/x").path == b"/tests/deep/x"


@pytest.mark.parametrize("directory", [True, False])
def test_a_vanished_folder_that_proves_to_have_been_a_link_is_reported(root, directory):
    resolver = Resolver(root)
    resolver.changed(resolve(resolver, b"gone/x"))
    resolver.removed(b"/work/gone", directory=directory)
    assert resolver.misled is not directory


@pytest.mark.parametrize("fate", ["replaced by a folder", "renamed", "touched"])
def test_a_link_that_was_altered_before_it_was_read_is_reported(root, tmp_path, fate):
    resolver, at = Resolver(root), boot_time()
    if fate == "replaced by a folder":
        (tmp_path / "work/old").mkdir()
    else:
        (tmp_path / "work" / {"renamed": "new", "touched": "old"}[fate]).symlink_to("/tests")
    resolver.changed(resolve(resolver, b"old/answer", at=at))
    assert not resolver.misled
    if fate == "replaced by a folder":
        resolver.removed(b"/work/old", directory=False)
    elif fate == "renamed":
        resolver.renamed(b"/work/old", b"/work/new", exchange=False)
    resolver.finish()
    assert resolver.misled


def test_a_folder_that_was_emptied_and_became_a_link_misleads_nobody(root, tmp_path):
    resolver, at = Resolver(root), boot_time()
    (tmp_path / "work/build").symlink_to("/tests")
    resolver.changed(resolve(resolver, b"build/x", at=at))
    resolver.removed(b"/work/build", directory=True)
    resolver.made(b"/work/build", b"/tests")
    resolver.finish()
    assert not resolver.misled


def test_links_survive_a_hard_link_and_a_flood_of_names(root, monkeypatch):
    monkeypatch.setattr("observer.capture.files.resolver.MAX_NODES", 50)
    resolver = Resolver(root)
    resolver.made(b"/work/a", b"/tests/answer")
    resolver.linked(b"/work/a", b"/work/b")
    for number in range(200):
        resolve(resolver, b"%d/x" % number)
    assert resolve(resolver, b"b", follow=True).path == b"/tests/answer" and not resolver.overflowed
    for number in range(200):
        resolver.made(resolve(resolver, b"link-%d" % number).path, b"/tests")
    assert resolver.overflowed


def test_the_survey_finds_other_names_of_protected_files(root, tmp_path):
    (tmp_path / "checks").symlink_to("tests")
    (tmp_path / "tests/alone").touch()
    (tmp_path / "tests/deep/answer").touch()
    (tmp_path / "work/copy").hardlink_to(tmp_path / "tests/deep/answer")
    [alias] = survey.symlink_aliases(Resolver(root), [b"/checks", b"/work", b"/absent"], boot_time() + LATER)
    assert (alias.path, alias.target) == (b"/checks", b"/tests")
    [alias] = survey.hard_link_aliases(root, [b"/tests"])
    assert (alias.path, alias.inode) == (b"/tests/deep/answer", (tmp_path / "work/copy").stat().st_ino)
