"""Ubuntu 22.04's files, on this machine's kernel. Its libbpf and its Python are both too old to build with."""

import re
import subprocess

import pytest

from tests.install.systems import from_conda_forge, inside, run, ubuntu_22_04

pytestmark = pytest.mark.installs


def test_the_manylinux_wheel_needs_nothing_but_a_python(wheels, tmp_path):
    python = from_conda_forge("python=3.12")
    run(python / "bin/python", "-m", "pip", "download", "--dest", tmp_path / "wheels", wheels["manylinux"])
    script = f"""
        ! ldconfig -p | grep libbpf.so.1 || exit; ! command -v cc clang || exit
        {python}/bin/python -m venv environment
        environment/bin/pip install --quiet --no-index --find-links=wheels sandbox-observer
        environment/bin/observer doctor
        environment/bin/observer demo
    """
    output = run(*inside(ubuntu_22_04(), tmp_path, python), "sh", "-ec", script, cwd=tmp_path)
    assert re.search(r"^ok +libbpf +1\.\d+, from the wheel$", output, re.MULTILINE)
    assert re.findall(r"^(PASS|FAIL) ", output, re.MULTILINE) == ["PASS", "FAIL", "PASS"]


def test_make_stops_before_it_installs_anything(wheels, tmp_path):
    run("tar", "--extract", "--strip-components=1", "--file", wheels["tar"], cwd=tmp_path)
    packages = (status := ubuntu_22_04() / "var/lib/dpkg/status").read_text()
    command = [*inside(ubuntu_22_04(), tmp_path), "make", "demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "libbpf-dev is 0.5.0, and the build needs 1.1 or later" in done.stderr
    assert re.search(r"python3 is 3\.10\.\d+, and the build needs 3\.11 or later", done.stderr)
    assert "Install the manylinux wheel" in done.stderr
    assert (status.read_text(), (tmp_path / ".venv").exists()) == (packages, False)
