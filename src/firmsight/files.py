"""Reads and writes users' files: with a size limit, never half-written, and never over an input."""

import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from firmsight.errors import FirmsightError

# On Linux /dev/fd leads into /proc. On macOS it is a folder of its own.
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40
_OWNER_ONLY = 0o600
_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@dataclass
class FileLog:
    """The files that one command has read and written. What it has written is its own, and no input."""

    inputs: dict[tuple[int, int], Path] = field(default_factory=dict)  # by device and inode, which all names share
    outputs: set[Path] = field(default_factory=set)


_logs: list[FileLog] = []  # one for each `protecting_inputs` that is open, the innermost last


@contextmanager
def protecting_inputs() -> Iterator[FileLog]:
    """Within this, `replacing` refuses any file that has been read."""
    _logs.append(FileLog())
    try:
        yield _logs[-1]
    finally:
        _logs.pop()


def note_inputs(paths: Iterable[Path]) -> None:
    """For files that another program reads for us, or that are still to be read."""
    if not _logs:
        return
    for path in paths:
        with suppress(OSError, ValueError):  # what is no file needs no protection
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                _logs[-1].inputs[status.st_dev, status.st_ino] = path.absolute()


def refuse_input(output: Path, writer: str = "the result") -> None:
    if not _logs or not output.is_file() or output.resolve() in _logs[-1].outputs:
        return
    status = output.stat()
    source = _logs[-1].inputs.get((status.st_dev, status.st_ino))
    if source and source.exists() and source.samefile(output):  # a deleted file's inode is used again
        raise FirmsightError(f"{output} is an input, and {writer} would overwrite it. Name another file.")


def refuse_protected(output: Path) -> None:
    """A rename needs no right to the file that it replaces, so that right is checked here."""
    with _explaining_failure(output):
        if is_stream(output) or not output.exists():
            return
        # Root may write to anything, but a file that nobody may write to is still meant to stay.
        has_writer = bool(output.stat().st_mode & _ANY_WRITER)
        if not (has_writer and os.access(output, os.W_OK)):
            raise FirmsightError(f"{output} is write-protected. Make it writable, or name another file.")
        folder = Path(os.path.realpath(output)).parent
        if not os.access(folder, os.W_OK):
            raise FirmsightError(
                f"cannot write {output}: the folder {folder} must be writable, so that the file can be replaced whole. "
                "Make it writable, or name a file elsewhere."
            )


def read_file(path: Path, limit: int) -> bytes:
    """Return the file's bytes, or refuse it unread if it has more than `limit`."""
    require_file(path)
    try:
        size = path.stat().st_size
        if size > limit:
            raise FirmsightError(f"{path} has {size:,} bytes, and the limit is {limit:,}.")
        return path.read_bytes()
    except OSError as error:
        raise FirmsightError(f"cannot read {path}: {error.strerror}.") from error


def require_file(path: Path) -> None:
    """Every reader of a user's file starts here."""
    if not path.exists():
        raise FirmsightError(f"{path} does not exist.")
    if not path.is_file():
        raise FirmsightError(f"{path} is not a file.")
    note_inputs([path])


def write_file(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    with _explaining_failure(path):
        if is_stream(path):
            _append(path, data)
            return
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only once it is complete. A stream is added to."""
    with _explaining_failure(path):
        if is_stream(path):
            with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
                draft = Path(scratch) / "draft"
                yield draft
                _append(path, draft.read_bytes())
            return
        refuse_input(path)
        refuse_protected(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".firmsight-{secrets.token_hex(8)}.tmp")
        try:
            if target.exists():
                draft.touch(_OWNER_ONLY, exist_ok=False)  # the file may be private, so its draft is
            yield draft
            if target.exists():
                _copy_permissions(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        if _logs:
            _logs[-1].outputs.add(target)


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or an open descriptor, such as /dev/stdout, and so cannot be replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FirmsightError(f"cannot write {path}: {error.strerror or error}.") from error


def _descriptor(path: Path) -> re.Match[str] | None:
    """Links are followed one at a time, since the last would lead on to the file that the descriptor has open."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent)) / path.name
        match = _DESCRIPTOR.fullmatch(path.as_posix())
        if match:
            return match
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError("its symbolic links form a loop")


def _append(path: Path, data: bytes) -> None:
    refuse_input(path)
    descriptor = _descriptor(path)
    if descriptor and descriptor["process"] in (None, str(os.getpid())):
        # Opened anew, it would have a position of its own, and the shell's next write would land on ours.
        with open(int(descriptor["number"]), "wb", closefd=False) as stream:
            stream.write(data)
    else:
        with path.open("ab") as stream:
            stream.write(data)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    if sys.platform != "win32":
        with suppress(OSError):  # only to a group that the user is in
            os.chown(new, -1, status.st_gid)
        with suppress(OSError):  # only root may
            os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):  # some file systems, such as FAT, have no permissions to set
        shutil.copystat(old, new)  # with any access control list
        os.utime(new)
        if new.stat().st_gid != status.st_gid:
            new.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)  # those rights were another group's
