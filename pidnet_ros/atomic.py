"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write, and rename it into place on success.

    A `durable` file survives a power cut too, which is worth the wait for hours of work.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left. Nothing else may be writing to the folder."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial.*"):
        partial.unlink()


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden path of the same name for a folder, which on success replaces `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        partial = Path(scratch, "new", path.name)
        partial.parent.mkdir()
        yield partial
        if path.exists():
            shutil.move(path, Path(scratch, "old"))
        partial.replace(path)


def write_atomically(path: Path, content: bytes, durable: bool = False) -> None:
    with atomic_path(path, durable) as partial:
        partial.write_bytes(content)
