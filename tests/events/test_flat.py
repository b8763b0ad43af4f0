import errno
import json

import pytest

from observer.events import KINDS, as_json
from observer.v1 import events_pb2 as pb


def test_a_line_is_flat_with_text_for_bytes_and_words_for_enums():
    program = pb.Exec(path=b"/bin/\xff", argv=[b"a b", b"", "žluť".encode()], path_source=pb.PATH_SOURCE_KERNEL)
    line = as_json(pb.Event(seq=7, time_ns=1_500_000_000, pid=40, process=2, step=1, exec=program))
    envelope = {"seq": 7, "time": 1.5, "kind": "exec", "pid": 40, "process": 2, "step": 1}
    assert line.items() >= envelope.items()
    assert (line["path"], line["argv"], line["path_source"]) == ("/bin/\\xff", ["a b", "", "žluť"], "kernel")


def test_an_exit_has_a_code_or_a_signal_even_when_the_code_is_zero():
    by_code, by_signal = as_json(pb.Event(exit=pb.Exit(code=0))), as_json(pb.Event(exit=pb.Exit(signal=9)))
    assert by_code["code"] == 0 and "signal" not in by_code
    assert by_signal["signal"] == 9 and "code" not in by_signal


@pytest.mark.parametrize(
    ("number", "name"),
    [(0, None), (errno.ENOENT, "ENOENT"), (errno.EWOULDBLOCK, "EAGAIN"), (errno.EDEADLK, "EDEADLK"), (999, "E999")],
)
def test_only_a_failure_has_an_error(number, name):
    line = as_json(pb.Event(error=number, open=pb.Open()))
    assert line.get("error") == name and ("error" in line) == bool(number)


def test_nested_messages_lists_and_maps_become_plain_json():
    held = pb.Descriptors(held=[pb.Descriptor(type=pb.FILE_TYPE_BLOCK_DEVICE, origin=b"/dev/vda")])
    assert as_json(pb.Event(descriptors=held))["held"][0].items() >= {"type": "block_device"}.items()
    assert as_json(pb.Event(gap=pb.Gap(hides=[pb.Gap.EVIDENCE_FILES])))["hides"] == ["files"]
    assert json.dumps(as_json(pb.Event(mark=pb.Mark(meta={"b": "2", "a": "1"})))["meta"]) == '{"a": "1", "b": "2"}'


def test_no_kind_has_a_field_that_the_envelope_uses():
    envelope = {"seq", "time", "kind", "pid", "process", "step", "error"}
    for kind in KINDS:
        assert not envelope & set(pb.Event.DESCRIPTOR.fields_by_name[kind].message_type.fields_by_name), kind
        assert json.loads(json.dumps(as_json(pb.Event(**{kind: {}}))))["kind"] == kind


def test_what_a_later_release_adds_is_still_shown():
    assert as_json(pb.Event.FromString(b"\x08\x05\xc2\x3e\x00")) == {"seq": 5, "time": 0, "kind": "unknown"}
    assert as_json(pb.Event(run_end=pb.RunEnd(reason=99)))["reason"] == "99"
