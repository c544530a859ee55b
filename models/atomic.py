"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dqwatch.models.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():  # a pipe or device must be written to, not replaced
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        scratch.touch(mode=target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
