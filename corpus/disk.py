"""Writes files and folders that appear whole or not at all, whenever the program or the power stops.

Other users of the machine get no access to them. What the group gets is left to the umask.
"""

import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from corpus.errors import BadInput
from corpus.parallel import bounded_map, interruptible

FILE_MODE = 0o660
FOLDER_MODE = 0o770

_SYNCS_AT_ONCE = 16


def make_folder(path: Path) -> None:
    """Makes a folder that is closed to others, and likewise its missing parents. One that exists stays as it is."""
    try:
        path.mkdir(FOLDER_MODE, exist_ok=True)
    except FileNotFoundError:
        if path.parent == path:
            raise
        make_folder(path.parent)
        path.mkdir(FOLDER_MODE, exist_ok=True)


def create_file(path: Path, mode: int = FILE_MODE) -> Path:
    """Makes an empty file that is closed to others, for any library to write. One that exists is not opened."""
    with suppress(FileExistsError):
        path.touch(mode, exist_ok=False)
    return path


def closed_to_others(path: str, flags: int) -> int:
    """Opens a file, which is closed to others if it is new. Pass it to `open` as the `opener`."""
    return os.open(path, flags, FILE_MODE)


def remove_folder(folder: Path) -> None:
    """Removes a folder of ours, and goes on to the end if an interruption comes meanwhile."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except KeyboardInterrupt:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def sync(path: Path) -> None:
    """Forces a file's content, or a folder's list of names, onto the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
    elif path.is_file():
        descriptor = os.open(path, os.O_RDWR)
    else:  # Windows cannot sync a folder
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def whole_file(
    path: Path, *, durable: bool = True, overwrite: bool = True, mode: int = FILE_MODE
) -> Iterator[Path]:
    """Gives a hidden file to write, which takes the name `path` in one step if the block ends well.

    What can be worked out again need not be `durable`. Without `overwrite`, the loser of a race gets FileExistsError.
    """
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.partial-{secrets.token_hex(4)}")
    with interruptible():
        try:
            yield create_file(partial, mode)
            if durable:
                sync(partial)
            if overwrite:
                partial.replace(path)
            else:
                os.link(partial, path)
            if durable:
                sync(path.parent)
        finally:
            partial.unlink(missing_ok=True)


def require_vacant(out: Path) -> None:
    """Refuses a name that is taken. An empty folder counts as vacant, if another can take its place."""
    if not os.path.lexists(out):
        return
    if out.is_symlink() or not out.is_dir() or any(out.iterdir()):
        raise BadInput(f"{out} already exists, and is never overwritten. Name a new folder.")
    if os.path.ismount(out) or out.samefile(Path.cwd()):
        raise BadInput(f"{out} cannot be replaced in one step. Name a new folder inside it.")


@contextmanager
def whole_folder(out: Path) -> Iterator[Path]:
    """Gives a hidden folder beside `out` to fill, which takes that name if the block ends well."""
    require_vacant(out)
    out = out.resolve()
    make_folder(out.parent)
    prefix = f".{out.name}.partial-"
    partial = out.with_name(prefix + secrets.token_hex(4))
    with interruptible():
        for left in [path for path in out.parent.iterdir() if path.name.startswith(prefix)]:
            _abandon(left, prefix)
        try:
            partial.mkdir(FOLDER_MODE)
            yield partial
            _close_and_sync_tree(partial)
            require_vacant(out)
            with suppress(FileNotFoundError):
                out.rmdir()
            partial.rename(out)
            sync(out.parent)
        finally:
            _abandon(partial, prefix)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _abandon(partial: Path, prefix: str) -> None:
    """Removes a partial folder. It is moved first, so that a writer who is still alive fails and adds nothing."""
    moved = partial.with_name(prefix + secrets.token_hex(4))
    try:
        partial.rename(moved)
    except OSError:  # it is gone already, or the disk has no room for another name
        moved = partial
    finally:
        remove_folder(moved)


def _close_and_sync_tree(folder: Path) -> None:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in (*names, "."))
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as executor:
        for _ in bounded_map(_close_and_sync, paths, executor, 4 * _SYNCS_AT_ONCE):
            pass


def _close_and_sync(path: Path) -> None:
    """Closes it to others, since people move files out. Syncs it, or a power cut could leave it empty."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & stat.S_IRWXO:
        with suppress(OSError):  # FAT, and some shares, keep no modes
            path.chmod(mode & ~stat.S_IRWXO)
    sync(path)
