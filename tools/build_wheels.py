"""Builds the source archive, the pure wheel, and a manylinux wheel that carries this system's libbpf.

It needs Debian or Ubuntu, whose packages say under which licence, and from which source, each library comes.
auditwheel gives the wheel the oldest glibc that its files allow: 2.34 on Debian 12.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from toolchain import BuildError

ROOT = Path(__file__).resolve().parent.parent
LIBBPF = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libbpf.so.1")
COMMON_LICENCES = Path("/usr/share/common-licenses")
# Every manylinux system has these, so auditwheel leaves them out.
PROVIDED = ("libc.so.6", "libz.so.1")
NOTICE = """This wheel carries the shared libraries below, in observer/capture/ and sandbox_observer.libs/. They are
{system}'s builds, changed only in their file names and library search paths, and you may replace them.
Each one's copyright file is in this folder, with the licences that it refers to. On {system},
`apt-get source` fetches the source package in the last column.

"""


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    # auditwheel looks for patchelf on PATH, and it is installed beside this Python.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = os.environ | {"PATH": path} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"{done.stderr}`{' '.join(map(str, command))}` failed; its messages are above")
    return done.stdout


def tool(*arguments: str | Path, cwd: Path | None = None, **variables: str) -> None:
    run(sys.executable, "-m", *arguments, cwd=cwd, **variables)


def write_licences(folder: Path) -> None:
    """For libbpf, and for the libraries that auditwheel will add because libbpf needs them."""
    needed = [Path(path) for path in re.findall(r"=> (/\S+)", run("ldd", LIBBPF))]
    system = run("sh", "-c", '. /etc/os-release; printf %s "$NAME $VERSION_ID"')
    notice = NOTICE.format(system=system)
    folder.mkdir(exist_ok=True)
    for library in (path for path in [LIBBPF, *needed] if path.name not in PROVIDED):
        package = run("dpkg-query", "--search", f"*/{LIBBPF.parent.name}/{library.name}").partition(": ")[0]
        source = run("dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}", package)
        notice += f"{library.name:16}{source}\n"
        terms = Path("/usr/share/doc", package.partition(":")[0], "copyright").read_text()
        (folder / f"{library.name}.copyright").write_text(terms)
        names = set(re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", terms))
        # LGPL 3 is written as additions to GPL 3, and must come with it.
        for name in names | ({"GPL-3"} if names & {"LGPL", "LGPL-3"} else set()):
            shutil.copyfile(COMMON_LICENCES / name, folder / name)
    (folder / "NOTICE").write_text(notice)


def carry_libbpf(wheel: Path, scratch: Path, out: Path) -> None:
    tool("wheel", "unpack", "--dest", scratch / "unpacked", wheel)
    [contents] = (scratch / "unpacked").iterdir()
    shutil.copyfile(LIBBPF, contents / "observer/capture" / LIBBPF.name)
    write_licences(next(contents.glob("*.dist-info")) / "licenses")
    tool("wheel", "pack", "--dest-dir", wheel.parent, contents)
    tool("auditwheel", "repair", "--wheel-dir", out, wheel)


def build(scratch: Path) -> list[Path]:
    if not (shutil.which("dpkg-query") and LIBBPF.exists()):
        raise BuildError(f"cannot carry libbpf: no Debian package has installed {LIBBPF}; build on Debian 12")
    out = scratch / "out"
    tool("hatchling", "build", "--target=sdist", f"--directory={out}", cwd=ROOT)
    # Build the wheels from the archive, which proves that it is whole and leaves the checkout's own probes alone.
    run(
        "tar",
        "--extract",
        "--no-same-owner",
        "--one-top-level=source",
        "--strip-components=1",
        "--file",
        *out.iterdir(),
        cwd=scratch,
    )
    for folder, kind in ((out, "pure"), (scratch / "native", "")):
        tool(
            "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=scratch / "source", OBSERVER_WHEEL=kind
        )
    carry_libbpf(next((scratch / "native").iterdir()), scratch, out)
    return sorted(out.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("dist"), help="the folder for the results")
    out = parser.parse_args().out
    with tempfile.TemporaryDirectory() as scratch:
        try:
            results = build(Path(scratch))
        except BuildError as error:
            sys.exit(f"sandbox-observer: {error}")
        out.mkdir(parents=True, exist_ok=True)
        for result in results:
            print(shutil.copy(result, out))


if __name__ == "__main__":
    main()
