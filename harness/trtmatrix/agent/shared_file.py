"""Passing a large sample and its outputs through a file, where the worker is on the host.

Two pipes in a row take ten times as long. The file has no name, so a kill leaves nothing behind.
The worker reaches it through /proc, and asks for the bytes themselves where it cannot.
"""

import os
import tempfile
from contextlib import suppress
from typing import IO, Any, Callable, Optional, Sequence

from .protocol import MAX_BODY, SEND_BODY, Frame

MIN_BYTES = 2**17
MAX_BYTES = 2**30  # Linux cuts a single read or write short at 2 GiB


class SharedFile:
    """The harness's end. It serves one request at a time."""

    def __init__(self) -> None:
        self._file: Optional[IO[bytes]] = None
        self._works = True

    def ask(self, request: Frame, ask: Callable[[Frame], Frame]) -> Frame:
        """What `ask(request)` gives."""
        address = self._store(request.body)
        if address is None:
            return ask(request)
        answer = ask(Frame(dict(request.header, shared_file=address), b""))
        if answer.header["kind"] == "send_body":
            self._works = False
            return ask(request)
        size = answer.header.pop("shared_bytes", None)
        if self._file and isinstance(size, int) and 0 <= size <= MAX_BODY:
            return Frame(answer.header, os.pread(self._file.fileno(), size, 0))
        return answer

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _store(self, body: bytes) -> Optional[Sequence[Any]]:
        if self._works and len(body) >= MIN_BYTES:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                fd = self._file.fileno()
                if _write(fd, body):
                    return [f"/proc/{os.getpid()}/fd/{fd}", _identity(os.fstat(fd)), len(body)]
        return None


def serve(request: Frame, answer_to: Callable[[Frame], Frame]) -> Frame:
    """The worker's end: what `answer_to` gives for the request, wherever its body is."""
    if "shared_file" not in request.header:
        return answer_to(request)
    path, identity, size = request.header["shared_file"]
    try:
        # In another process namespace, the same path may be some other program's file.
        if _identity(os.stat(path)) != identity:
            return SEND_BODY
        file = open(path, "r+b", buffering=0)  # noqa: SIM115
    except OSError:
        return SEND_BODY
    with file:
        answer = answer_to(Frame(request.header, os.pread(file.fileno(), size, 0)))
        if answer.body and _write(file.fileno(), answer.body):
            return Frame(dict(answer.header, shared_bytes=len(answer.body)), b"")
    return answer


def _write(fd: int, data: bytes) -> bool:
    try:
        return len(data) <= MAX_BYTES and os.pwrite(fd, data, 0) == len(data)
    except OSError:  # such as a full disk
        return False


def _identity(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino}"
