"""The images of sandbox_images/, and the engine that the tests run them in."""

import os
import re

from tests.support import cgroups


def test_the_tiny_image_has_a_shell_and_a_workspace(engine):
    script = "pwd; echo b a | awk '{print $2}'; id -un"
    output = engine.docker("run", "--rm", "--user=nobody", engine.image("tiny"), "sh", "-c", script)
    assert output.split() == ["/workspace", "a", "nobody"]


def test_the_developer_image_builds_and_tests(engine):
    script = """set -e
        echo 'int main(void) { return 0; }' >ok.c && make -s ok && ./ok
        git init -q && echo 'def test_ok(): import venv, ensurepip' >test_ok.py && python3 -m pytest -q"""
    assert "1 passed" in engine.docker("run", "--rm", engine.image("developer"), "bash", "-c", script)


def test_the_engine_is_new_enough_for_inspect(engine):
    def version(*arguments):
        return tuple(map(int, re.findall(r"\d+", engine.docker(*arguments))[:3]))

    assert version("version", "--format={{.Server.Version}}") >= (24, 0, 6)
    assert version("compose", "version", "--short") >= (2, 21, 0)


def test_containers_stay_in_the_cgroup_and_network_of_the_tests(engine):
    with engine.scratch_cgroup() as (for_docker, for_observer):
        flags = ["--detach", "--network=host", "--cgroup-parent", for_docker]
        container = engine.docker("run", *flags, engine.image("tiny"), "sleep", "60")
        pid = engine.docker("inspect", "--format={{.State.Pid}}", container)
        folders, network = cgroups.cgroups_of(pid), os.readlink(f"/proc/{pid}/ns/net")
        engine.docker("rm", "--force", container)
    assert folders[-1] == cgroups.V2_ROOT / for_observer / container
    assert network != os.readlink("/proc/self/ns/net")
    assert not any(folder.parent.exists() for folder in folders if folder.name == container)
