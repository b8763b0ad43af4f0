"""The package as users get it: built from clean sources, and installed outside the checkout."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.install.systems import pip_install, run
from tests.support.machine import CHECKOUT, require_root
from tests.support.scenario import observer

RELEASE_1 = CHECKOUT / "tests/recording/fixtures/v1"
SOURCES = (".gitignore", "README.md", "observer", "probes", "pyproject.toml", "tools")


@pytest.fixture
def sources(tmp_path):
    def unwanted(folder, names):
        if folder == str(CHECKOUT):
            return set(names) - set(SOURCES)
        return shutil.ignore_patterns("*.o", "*.so", "__pycache__")(folder, names)

    return shutil.copytree(CHECKOUT, tmp_path / "sources", ignore=unwanted)


@pytest.fixture
def environment(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "environment")
    return tmp_path / "environment"


@pytest.fixture
def no_compiler(tmp_path):
    """Variables with a PATH that has only a shell and small tools."""
    (tmp_path / "bin").mkdir()
    for tool in "awk cat cp ln mkdir rm sed sh sleep sort tr uniq".split():  # noqa: SIM905
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return {name: value for name, value in os.environ.items() if name not in ("CC", "CLANG")} | {
        "PATH": str(tmp_path / "bin")
    }


def borrow_dependencies(environment):
    """The manylinux wheel's test fetches them, and the others use ours."""
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))


def assert_the_demo_runs(environment, variables, under=()):
    require_root()
    output = run(*under, environment / "bin/observer", "demo", cwd=environment, env=variables)
    assert re.findall(r"^(PASS|FAIL) ", output, re.MULTILINE) == ["PASS", "FAIL", "PASS"]


def without_libbpf():
    """A command prefix under which this machine's libbpf and libelf are empty files."""
    folder = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    script = f'for name in bpf elf; do mount --bind /dev/null {folder}/lib$name.so.1 || exit; done; exec "$@"'
    return [shutil.which("unshare"), "--mount", "/bin/sh", "-c", script.replace("mount", shutil.which("mount")), "sh"]


def test_the_built_wheels(wheels, environment, no_compiler, tmp_path):
    """One test, since each process of pytest that needed the wheels would build them again."""
    wheel = wheels["manylinux"]
    tag = re.search(rf"-py3-none-(manylinux_2_\d+_{platform.machine()})", wheel.name)[1]
    audited = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert f'consistent with the following platform tag: "{tag}"' in audited
    with zipfile.ZipFile(wheel) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert not [name for name, data in files.items() if re.search(rb"/tmp/tmp\w+/source", data)]
    assert re.search(rb"libbpf.so.1 +libbpf=.+\nlibelf.so.1 +elfutils=", files["NOTICE"])
    assert files.keys() >= {"libbpf.so.1.copyright", "libelf.so.1.copyright", "LGPL-2.1", "LGPL-3", "GPL-3"}
    pip_install("--only-binary=:all:", wheel, python=environment, env=no_compiler)
    assert_the_demo_runs(environment, no_compiler, under=without_libbpf())

    with zipfile.ZipFile(wheels["any"]) as archive:
        assert not [name for name in archive.namelist() if archive.read(name).startswith(b"\x7fELF")]
    pip_install("--force-reinstall", "--no-deps", wheels["any"], python=environment, env=no_compiler)
    assert json.loads(run(environment / "bin/observer", "review", "--json", RELEASE_1))["trials"] == 1
    command = [environment / "bin/observer", "run", "--", "true"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "like the pure wheel; install the manylinux wheel" in done.stderr) == (125, True)


def test_a_build_from_source_names_the_libbpf_that_it_lacks():
    require_root()
    done = observer("doctor", under=without_libbpf())
    assert done.returncode == 125
    assert re.search(r"missing +libbpf .*\n +-> install the manylinux wheel", done.stdout)


@pytest.mark.parametrize(
    ("prelude", "variables"),
    [
        ("platform.system = lambda: 'Darwin'", {}),
        ("platform.machine = lambda: 'riscv64'", {}),
        ("", {"OBSERVER_WHEEL": "pure"}),
    ],
)
def test_where_the_probes_cannot_run_or_are_not_wanted_the_build_is_pure(sources, no_compiler, prelude, variables):
    (sources / "observer/capture/libobserver.so").write_text("left by an earlier build")
    (sources / ".gitignore").unlink()
    script = f"import platform, hatchling.build\n{prelude}\nprint(hatchling.build.build_wheel('dist'))"
    name = run(sys.executable, "-c", script, cwd=sources, env=no_compiler | variables).strip()
    assert name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(sources / "dist" / name) as archive:
        assert not [name for name in archive.namelist() if name.endswith(".so")]


def test_pip_installs_from_git(sources, environment, no_compiler):
    git = ["git", "-C", sources, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *command)
    pip_install("--no-deps", f"git+file://{sources}", python=environment)
    borrow_dependencies(environment)
    shutil.rmtree(sources)
    assert_the_demo_runs(environment, no_compiler)


def test_a_build_without_clang_says_what_to_install(sources, no_compiler):
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    done = subprocess.run(command, cwd=sources, env=no_compiler, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "clang is not on PATH; on Debian 12, Ubuntu 24.04 or later run `sudo apt-get install clang" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(sources.glob("dist/*"))


def test_a_failed_compilation_keeps_the_last_good_probes(sources):
    probes = sources / "observer/capture/observer.bpf.o"
    probes.write_bytes(b"good")
    (sources / "probes/observer.bpf.c").write_text("int unfinished(")
    assert subprocess.run([sys.executable, sources / "tools/compile.py"], capture_output=True).returncode == 1
    assert probes.read_bytes() == b"good"
