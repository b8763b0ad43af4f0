import os
from pathlib import Path

import pytest

from observer.capture.user_probes import Source, read_sources
from observer.errors import InputError
from tests.support.machine import require_root
from tests.support.scenario import observer


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.c").write_bytes("/* é */\r\nint a;\r\n".encode(encoding))
    assert read_sources([tmp_path / "a.c"]) == (Source("a.c", "/* é */\nint a;\n"),)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["absent.c"], "absent.c: No such file"),
        (["/"], "Is a directory"),
        (["/dev/zero"], "larger than 1 MiB"),
        (["compiled.o"], "compiled.o is not text"),
        (["/dev/null", "other/null"], "two probes are named null"),
    ],
)
def test_what_is_no_source_is_refused(tmp_path, monkeypatch, paths, cause):
    monkeypatch.chdir(tmp_path)
    Path("compiled.o").write_bytes(b"\x7fELF\0")
    with pytest.raises(InputError, match=cause):
        read_sources(map(Path, paths))


def test_under_sudo_the_file_is_read_with_the_users_rights(tmp_path):
    require_root()
    (tmp_path / "roots.c").touch(0o600)
    tmp_path.chmod(0o755)
    sudo = os.environ | {"SUDO_UID": "65534", "SUDO_GID": "65534"}
    done = observer("run", "--probe", "roots.c", "--", "true", cwd=tmp_path, env=sudo)
    assert (done.returncode, "cannot read the probe roots.c: Permission denied" in done.stderr) == (2, True)
