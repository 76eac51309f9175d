"""SHA-256 of files. Those of large files are remembered for as long as the file is untouched."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from trtmatrix.locations import cache_dir
from trtmatrix.progress import Say, silent
from trtmatrix.textfiles import write_whole

REMEMBER_FROM_BYTES = 32 * 2**20
_SLOW_FROM_BYTES = 2**29
_BLOCK_BYTES = 2**16

# A file system's clock is coarse, so a file this fresh could change again under the same stamp.
_SETTLED_SECONDS = 2.0


Stamp = tuple[int, int, int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    # Unlike the modification time, the change time cannot be put back by `cp -p` or rsync.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """Whether any change from now on gives the file another stamp."""
    return time.time() - status.st_ctime >= _SETTLED_SECONDS


def file_digest(path: Path, content: bytes | None = None, say: Say = silent) -> tuple[str, int]:
    """The file's hash and size. `content` saves reading a file that was just read."""
    if content is not None and len(content) < REMEMBER_FROM_BYTES:
        return hashlib.sha256(content).hexdigest(), len(content)
    status = path.stat()
    if status.st_size < REMEMBER_FROM_BYTES:
        return _read_and_hash(path), status.st_size

    stamp = " ".join(map(str, stamp_of(status)))
    note = cache_dir() / "digests" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    with suppress(OSError):
        remembered, _, stamped = note.read_text(errors="replace").partition(" ")
        if stamped == stamp:
            return remembered, status.st_size
    if status.st_size >= _SLOW_FROM_BYTES:
        say(f"Hashing {path} ({status.st_size / 2**30:.1f} GiB); later runs remember the result")
    settled = is_settled(status)
    digest = _read_and_hash(path)
    if settled:
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_whole(note, f"{digest} {stamp}")
    return digest, status.st_size


def _read_and_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
