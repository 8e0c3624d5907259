"""Gives Numba, Zig and Matplotlib a folder for their caches where the usual ones cannot be written to."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def spare_folder() -> Path:
    """A folder among the temporary files that no other user can write to, since caches hold code that is run.

    It lasts from one command to the next, unless someone else has taken its name.
    """
    temporary = Path(tempfile.gettempdir())
    if sys.platform == "win32":
        return temporary / "firmsight-cache"  # each user has a temporary folder there
    folder = temporary / f"firmsight-cache-{os.geteuid()}"
    with suppress(OSError):
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
        if _is_private(folder) and _keeps_names(temporary):
            return folder
    folder = Path(tempfile.mkdtemp(prefix="firmsight-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def provide_for_zig() -> None:
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    if not _can_write_user_folder(variable, ".cache", "zig"):
        _redirect("ZIG_GLOBAL_CACHE_DIR", "zig")


def provide_for_matplotlib() -> None:
    """By itself it would warn, and search all the system's fonts at each start."""
    if sys.platform != "linux":
        return
    has_cache = _can_write_user_folder("XDG_CACHE_HOME", ".cache", "matplotlib")
    has_configuration = _can_write_user_folder("XDG_CONFIG_HOME", ".config", "matplotlib")
    if not (has_cache and has_configuration):
        _redirect("MPLCONFIGDIR", "matplotlib")


def _redirect(variable: str, name: str) -> None:
    if not os.environ.get(variable):
        with suppress(OSError):  # with no temporary folder either, only a command that needs the cache should fail
            os.environ[variable] = str(spare_folder() / name)


def _can_write_user_folder(variable: str, in_home: str, name: str) -> bool:
    """The folder `name` is in the one that the environment's `variable` names, or else in `in_home` of the home."""
    if os.environ.get(variable):
        return _can_write(Path(os.environ[variable], name))
    if os.environ.get("HOME"):
        return _can_write(Path(os.environ["HOME"], in_home, name))
    return False


def _can_write(folder: Path) -> bool:
    """Whether it can be written to, or else made."""
    folder = folder.absolute()
    for each in (folder, *folder.parents):
        if os.access(each, os.F_OK):
            return each.is_dir() and os.access(each, os.W_OK | os.X_OK)
    return False


def _is_private(folder: Path) -> bool:
    """Whether it is this user's folder, no link, and closed to all others."""
    status = folder.lstat()
    is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return is_ours and status.st_mode & 0o777 == stat.S_IRWXU


def _keeps_names(folder: Path) -> bool:
    """Whether others are unable to swap what is in it for their own."""
    mode = folder.stat().st_mode
    is_sticky = bool(mode & stat.S_ISVTX)
    return is_sticky or not mode & stat.S_IWOTH
