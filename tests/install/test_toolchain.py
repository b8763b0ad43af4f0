"""A build from source refuses tools that are too old, before it compiles or installs anything."""

import os
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.support.machine import CHECKOUT, require_root

TOOLCHAIN = runpy.run_path(str(CHECKOUT / "tools/toolchain.py"))
VERSION_HEADER = "#define LIBBPF_MAJOR_VERSION {}\n#define LIBBPF_MINOR_VERSION {}\n"


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("headers", "flags", "cause"),
    [
        ({}, "", "libbpf's headers are missing; on Debian 12"),
        ({"bpf_helpers.h": ""}, "", "they need libbpf 1.1 or later, and this system has 0.5 or older; build on"),
        ({"libbpf_version.h": VERSION_HEADER.format(0, 8)}, "", "this system has 0.8; build on"),
        ({}, "-w -D__clang_major__=11", "is clang 11; name a newer one in CLANG"),
        ({}, "--no-such-flag", "does not run"),
    ],
)
def test_the_compiler_is_asked_for_its_versions_first(headers, flags, cause, tmp_path):
    (tmp_path / "bpf").mkdir()
    for name, text in headers.items():
        (tmp_path / "bpf" / name).write_text(text)
    clang = program(tmp_path / "clang", f'exec {TOOLCHAIN["newest"]("clang")} -nostdinc -I{tmp_path} {flags} "$@"')
    command = [sys.executable, CHECKOUT / "tools/compile.py", "--out", tmp_path / "out"]
    done = subprocess.run(command, env=os.environ | {"CLANG": clang}, capture_output=True, text=True, check=False)
    [message] = done.stderr.splitlines()
    assert (done.returncode, cause in message, "the manylinux wheel" in message) == (1, True, True)


@pytest.mark.parametrize(
    ("libbpf", "clang", "python", "too_old"),
    [
        ("1:0.5.0-1", "1:14.0-55~exp2", "3.10.4-0ubuntu2", ["libbpf-dev is 0.5.0", "python3 is 3.10.4"]),
        ("1:1.1.2-0+deb12u1", "1:11.0-51", "3.11.2-1+b1", ["clang is 11.0"]),
        ("1:1.10.0-1", "1:19.0-63", "3.13.5-1", []),
    ],
)
def test_no_package_is_installed_if_one_would_be_too_old(libbpf, clang, python, too_old, tmp_path):
    """PATH has no compiler, and an apt that offers these versions and only says what it is asked to do."""
    require_root()
    for name in ("bash", "dpkg", "sed"):
        (tmp_path / name).symlink_to(shutil.which(name))
    offers = f"libbpf-dev) v='{libbpf}';; clang) v='{clang}';; python3) v='{python}';; *) exit;;"
    program(tmp_path / "apt-cache", f'case $2 in {offers} esac; echo "  Installed: (none)"; echo "  Candidate: $v"')
    program(tmp_path / "apt-get", 'echo "apt-get $1" >&2')
    command = [CHECKOUT / "tools/install_packages.sh", "build"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=False)
    assert [line.strip().partition(",")[0] for line in done.stderr.splitlines() if line[0] == " "] == too_old
    assert (done.returncode, "apt-get install" in done.stderr) == ((1, False) if too_old else (0, True))
