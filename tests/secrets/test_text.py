import json
import shlex

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

from observer import logs
from observer.secrets.text import redact, redact_argv, redact_file, redact_mark, redact_str
from observer.v1.events_pb2 import Mark
from tests.support.made_up_secrets import COMMANDS, HARMLESS, KEYS, PASSWORD, WRAPPINGS, in_a_url, secret_texts


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_no_secret_survives_however_it_is_wrapped(wrapping):
    texts = [(WRAPPINGS[wrapping](text), secret) for text, secret in secret_texts()]
    assert [text for text, secret in texts if secret in redact_str(text)] == []


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_look_alikes_are_untouched(wrapping):
    assert [redact_str(text) for text in map(WRAPPINGS[wrapping], HARMLESS) if redact_str(text) != text] == []


@pytest.mark.parametrize("command", [command for command in COMMANDS if "https://hooks" not in command])
def test_arguments_lose_their_secret_and_keep_their_places(command):
    argv = [word.encode() for word in shlex.split(command.replace("§", PASSWORD))]
    for before, after in zip(argv, redact_argv(argv), strict=True):
        assert after == before if PASSWORD.encode() not in before else PASSWORD.encode() not in after


def test_only_the_secret_goes_so_that_quotes_and_escapes_stay_sound():
    text = f'export A_TOKEN="{PASSWORD}"\nB_TOKEN={PASSWORD}\n\x1b[1m{KEYS["gsk_"]}\x1b[0m done'
    expected = 'export A_TOKEN="[redacted]"\nB_TOKEN=[redacted]\n\x1b[1m[redacted]\x1b[0m done'
    assert json.loads(redact_str(json.dumps(text))) == expected
    assert shlex.split(redact_str(shlex.quote(f"tool --token '{PASSWORD} x' go"))) == ["tool --token '[redacted]' go"]


def test_a_secret_is_found_when_a_colour_splits_it_or_a_url_encodes_it():
    key = KEYS["xai-"]
    assert redact_str(f"\x1b[31m{key[:9]}\x1b[m{key[9:]}") == "\x1b[31m[redacted]"
    assert PASSWORD not in redact_str(in_a_url(f"/a?token={PASSWORD}"))
    assert redact_str('{"password": "ab\\"cd\\nef"}') == '{"password": "[redacted]"}'


def test_a_file_keeps_its_lines_and_a_program_its_code():
    code = "def check(token: str, password=default):\n    self.token = next_token\n    secret = 42\n"
    pem = "-----BEGIN " + f"PRIVATE KEY-----\n{PASSWORD}\n-----END PRIVATE KEY-----"
    source = f'{code}KEY = """{pem}"""\napi_key = "{PASSWORD}"\nrun("DB_PASS={PASSWORD} tool --token={PASSWORD}")\n'
    assert redact_file(b"/a/b.py", source.encode()).decode() == (
        f'{code}KEY = """[redacted]\n\n"""\napi_key = "[redacted]"\nrun("DB_PASS=[redacted] tool --token=[redacted]")\n'
    )
    assert redact_file(b"/a/b.ini", b"password = next_word\r\nport = 1\r\n") == b"password = [redacted]\r\nport = 1\r\n"


def test_a_mark_loses_its_secrets_but_not_what_chooses_its_policy():
    meta = {"api_key": "two words", "note": f"use {KEYS['gsk_']}", "task": "reset-password:v2", "input_tokens": "12"}
    mark = redact_mark(Mark(meta=meta, step_name=f"login --password {PASSWORD}", trial="one"))
    expected = meta | {"api_key": "[redacted]", "note": "use [redacted]"}
    assert mark == Mark(meta=expected, step_name="login --password [redacted]", trial="one")
    assert redact_mark(mark) == mark
    assert redact_mark(Mark(step_name="")).HasField("step_name") and not redact_mark(Mark()).HasField("step_name")


@pytest.mark.parametrize("as_json", [False, True])
def test_the_log_holds_no_secret(capsys, as_json):
    before = structlog.get_config()
    try:
        logs.configure(as_json=as_json)
        structlog.get_logger().error("failed", cause=f"https://me:{PASSWORD}@host", exc_info=ValueError(KEYS["gsk_"]))
    finally:
        structlog.configure(**before)
    log = capsys.readouterr().err
    assert "https://me:[redacted]@host" in log and "ValueError: [redacted]" in log


_PIECES = b"""\0 \\ " ' \\n \x1b[0m %3D token = : -p mysql -u @ :// echo | x -----BEGIN""".split(b" ")


@given(st.lists(st.sampled_from([*_PIECES, b" ", b"\n"]) | st.binary(max_size=3), max_size=30).map(b"".join))
def test_any_text_keeps_its_arguments_and_a_file_its_lines(text):
    assert redact(text).count(0) == text.count(0)
    assert redact_file(b"a", text).count(b"\n") == text.count(b"\n")
