"""The header that users include, against the built-in probes' own."""

import subprocess

from observer.capture.user_probes.helper import INCLUDE
from tests.support.machine import CHECKOUT, require_programs

FIELDS = {
    ("observer_identity", "identity"): "sandbox process pid step",
    ("observer_sandbox", "sandbox"): "backlog lost shed muted",
    ("observer_header", "header"): "sandbox time size process pid step kind call error",
    ("observer_number", "user_number"): "name value",
    ("observer_event", "whole_record"): "_header name numbers text",
}
WHOLE_RECORD = """
    struct whole_record { struct header _header; struct user_record; };
"""


def claims():
    yield "sizeof(struct observer_event) == sizeof(struct whole_record)"
    for (theirs, ours), fields in FIELDS.items():
        for field in fields.split():
            yield f"__builtin_offsetof(struct {theirs}, {field}) == __builtin_offsetof(struct {ours}, {field})"
            yield f"sizeof(((struct {theirs} *)0)->{field}) == sizeof(((struct {ours} *)0)->{field})"


def test_every_field_that_users_probes_touch_is_where_the_built_in_ones_have_it():
    require_programs("cc")
    source = WHOLE_RECORD + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims())
    headers = ["-include", CHECKOUT / "probes/records.h", "-include", INCLUDE / "observer_layout.h"]
    command = ["cc", "-fsyntax-only", "-fms-extensions", "-Werror", *headers, "-xc", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
