"""A step's standard streams and its output, on the real kernel."""

import os
import subprocess

from observer.capture.probes import OUTPUT_BYTES


def activities(run):
    return [(each["fd"], each["activity"]) for each in run.events("stream")]


def test_a_dialogue_and_its_end_are_recorded_but_no_output_is(observe):
    run = observe("read first; echo question; echo again; read second; (echo inner) | cat >/dev/null", input="task\n")
    assert activities(run) == [(0, "read"), (1, "wrote"), (0, "end_of_input")]
    assert [(each["fd"], each["type"]) for each in run.event("step_start")["streams"]] == [
        (fd, "pipe") for fd in range(3)
    ]
    assert not run.events("output")


def test_output_whose_reader_has_gone_is_broken(observe):
    reader, writer = os.pipe()
    os.close(reader)
    run = observe("echo lost", check=False, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert activities(run) == [(1, "broken")]
    assert run.event("exit")["signal"] == run.event("signal", explicit=False)["signal"] == 13


def test_captured_output_is_redacted_and_bounded(observe):
    secret = "4f9c" * 6
    run = observe(
        py="""
        import os
        secret = os.environ["DEPLOY_TOKEN"].encode()
        os.write(1, b"using " + secret[:9]); os.write(1, secret[9:] + b" now\\n")
        os.writev(2, [b"warn", b"ing"])
        os.mkdir(secret)
        os.write(1, b"line\\n" * 100_000)
        """,
        flags=["--capture-output"],
        env=os.environ | {"DEPLOY_TOKEN": secret, "PLAIN": "an-ordinary-value"},
    )
    out, err = ("".join(each["data"] for each in run.events("output", fd=fd)) for fd in (1, 2))
    assert out.startswith("using [redacted] now\nline\nline\n") and err == "warning"
    assert OUTPUT_BYTES - 4096 < len(out) < OUTPUT_BYTES + 4096
    assert run.events("output", fd=1)[-1]["truncated"]
    assert run.events("create", path=lambda path: "/redacted-" in path)
    assert secret not in str(run.events()) and "an-ordinary-value" not in str(run.events())
    assert secret in run.stdout
