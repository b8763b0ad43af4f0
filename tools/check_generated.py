"""Fails if observer/v1 was generated from other sources than those in proto/.

It compares descriptors, which needs no generator: ours installs only on Python 3.12 and older.
"""

import importlib
import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import Message


def drop_json_names(message: Message) -> None:
    """Clears the fields' JSON names. buf spells out the default names, and protoc's Python output does not."""
    if isinstance(message, FieldDescriptorProto):
        message.ClearField("json_name")
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                drop_json_names(child)


def is_current(source: FileDescriptorProto) -> bool:
    name = source.name.removesuffix(".proto").replace("/", ".")
    try:
        generated = FileDescriptorProto.FromString(importlib.import_module(f"{name}_pb2").DESCRIPTOR.serialized_pb)
    except ModuleNotFoundError:
        return False
    drop_json_names(source)
    drop_json_names(generated)
    return source == generated


def main() -> None:
    flags = ["--as-file-descriptor-set", "--exclude-imports", "--exclude-source-info", "--output=-"]
    compiled = subprocess.check_output([Path(sys.executable).with_name("buf"), "build", "proto", *flags])
    if stale := [source.name for source in FileDescriptorSet.FromString(compiled).file if not is_current(source)]:
        sys.exit(f"observer/v1 does not match {', '.join(stale)}: run `make proto`")


if __name__ == "__main__":
    main()
