"""Turn a registry's Protobuf schema, which comes as a descriptor in base64 or as source text, into a descriptor."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from dqwatch.monitor.formats.protobuf.codec import built_in

_IMPORT = re.compile(r"""(?:^|;)\s*import\s*(?:public|weak)?\s*["']([^"']+)["']""", re.MULTILINE)
_OWN_NAME = "dqwatch-source.proto"
_COMPILE_SECONDS = 30  # set by hand: ample for protoc on a busy machine, and a bound on how long a batch waits for it


def descriptor_of(schema: str, references: Mapping[str, bytes]) -> bytes:
    """The schema as a serialised file descriptor. Raises ValueError for source text that does not compile.

    The `references` are descriptors, by the name that they are imported as.
    """
    try:
        return base64.b64decode(schema, validate=True)
    except ValueError:
        return _compiled(schema, references)


def _compiled(source: str, references: Mapping[str, bytes]) -> bytes:
    """protoc gets the imports as descriptors, so that no name from a registry is ever a path."""
    files: dict[str, FileDescriptorProto] = {}

    def add(name: str) -> None:
        if name not in files:
            files[name] = file = FileDescriptorProto.FromString(references.get(name) or built_in(name))
            file.name = name
            for needed in file.dependency:
                add(needed)

    for name in _IMPORT.findall(source):
        add(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / _OWN_NAME).write_text(source, "utf-8")
        (folder / "imports").write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
        options = ["-I.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", _OWN_NAME]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_COMPILE_SECONDS)
        if done.returncode:
            raise ValueError(done.stderr.strip().replace(f"{_OWN_NAME}:", "line "))
        return bytes(FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0].SerializeToString())
