"""Frames between harness, agent and worker: a JSON header and raw bytes. Nothing is pickled.

A frame is MAGIC, the header's length (4 bytes), the body's length (8 bytes), header and body.
"""

import fcntl
import io
import json
import os
import select
import struct
from contextlib import suppress
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

from .interface import Tensor

MAGIC = b"\xfeTM1"
MAX_HEADER = 16 * 2**20
MAX_BODY = 2**31
MAX_BANNER = 2**20
TOO_LARGE = f"not compared: the outputs are over the limit of {MAX_BODY >> 30} GiB"

_PREFIX = struct.Struct(">4sIQ")
_CHUNK = 2**16
_PIPE_SIZE = 2**20
_F_SETPIPE_SZ = 1031
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

Header = Dict[str, Any]


class Frame(NamedTuple):
    header: Header
    body: bytes


SEND_BODY = Frame({"kind": "send_body"}, b"")
"""The answer to a request that only named its body, where that cannot be found."""


class ChannelError(Exception):
    """The channel cannot be used any more."""


class Closed(ChannelError):
    pass


class Silent(ChannelError):
    pass


class Garbled(ChannelError):
    pass


class _LargeFrame:
    """A frame whose body is read straight into the memory of its final `bytes`, with no copy."""

    def __init__(self, header: Header, size: int) -> None:
        self._header, self._size = header, size
        self._body = io.BytesIO(bytes(size))

    @property
    def missing(self) -> int:
        return self._size - self._body.tell()

    def take_from(self, buffer: bytearray) -> None:
        count = self._body.write(buffer[: self.missing])
        del buffer[:count]

    def read_from(self, fd: int) -> int:
        with self._body.getbuffer() as view, view[self._body.tell() :] as rest:
            count = os.readv(fd, [rest])
        self._body.seek(count, io.SEEK_CUR)
        return count

    def frame(self) -> Frame:
        return Frame(self._header, self._body.getvalue())


class Decoder:
    """Turns bytes into frames. What precedes the first, such as a login banner, is set aside."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._banner: Optional[bytes] = None
        self._large: Optional[_LargeFrame] = None

    @property
    def banner(self) -> bytes:
        return bytes(self._buffer) if self._banner is None else self._banner

    @property
    def midway(self) -> bool:
        """Whether a frame has begun to arrive."""
        return bool(self._buffer or self._large)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def read_from(self, fd: int) -> int:
        """Feed it one read of `fd`, and give the number of bytes."""
        if self._large and self._large.missing and not self._buffer:
            return self._large.read_from(fd)
        data = os.read(fd, _CHUNK)
        self.feed(data)
        return len(data)

    def next_frame(self) -> Optional[Frame]:
        if self._large:
            return self._finish(self._large)
        if (self._banner is None and not self._skip_banner()) or len(self._buffer) < _PREFIX.size:
            return None
        magic, header_size, body_size = _PREFIX.unpack_from(self._buffer)
        if magic != MAGIC:
            raise Garbled(f"stray output in the conversation: {bytes(self._buffer[:60])!r}")
        if header_size > MAX_HEADER or body_size > MAX_BODY:
            raise Garbled(f"a message of {header_size + body_size} bytes is over the limit")
        body_start = _PREFIX.size + header_size
        is_large = body_size > _CHUNK
        if len(self._buffer) < body_start + (0 if is_large else body_size):
            return None
        try:
            header = json.loads(self._buffer[_PREFIX.size : body_start].decode())
        except (ValueError, RecursionError):
            header = None
        if not isinstance(header, dict) or not isinstance(header.get("kind"), str):
            raise Garbled("a message has a damaged header")
        if is_large:
            self._large = _LargeFrame(header, body_size)
            del self._buffer[:body_start]
            return self._finish(self._large)
        body = bytes(self._buffer[body_start : body_start + body_size])
        del self._buffer[: body_start + body_size]
        return Frame(header, body)

    def _finish(self, large: _LargeFrame) -> Optional[Frame]:
        large.take_from(self._buffer)
        if large.missing:
            return None
        self._large = None
        return large.frame()

    def _skip_banner(self) -> bool:
        start = self._buffer.find(MAGIC)
        if start >= 0:
            self._banner = bytes(self._buffer[:start])
            del self._buffer[:start]
        elif len(self._buffer) > MAX_BANNER:
            raise Garbled("the target prints without end instead of starting the agent")
        return start >= 0


def encode(header: Header, body_size: int = 0) -> bytes:
    """A frame up to its body."""
    text = _to_json(header).encode()
    return _PREFIX.pack(MAGIC, len(text), body_size) + text


class Channel:
    """Frames over two pipes. No read or write waits longer than `patience` without progress."""

    def __init__(self, read_fd: int, write_fd: int, patience: Optional[float] = None) -> None:
        self.read_fd = read_fd
        self.decoder = Decoder()
        self.patience = patience
        self._write_fd = write_fd
        self._widened = False
        os.set_blocking(write_fd, False)

    def send(self, header: Header, body: bytes = b"") -> None:
        start = encode(header, len(body))
        if len(body) > _PIPE_SIZE and not self._widened:
            self._widened = True
            for fd in (self.read_fd, self._write_fd):
                with suppress(OSError):  # a socket, or over the user's quota
                    fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_SIZE)
        for part in [start + body] if len(body) < _CHUNK else [start, body]:
            self.write(part)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._write_fd, rest) :]
            except BlockingIOError:
                self._wait(self._write_fd, select.POLLOUT)
            except OSError:
                raise Closed("the connection closed") from None

    def receive(self) -> Frame:
        while True:
            frame = self.decoder.next_frame()
            if frame:
                return frame
            self._wait(self.read_fd, select.POLLIN)
            self.read_some()

    def read_some(self) -> None:
        """Take in what has arrived. Call it only when `read_fd` is readable."""
        try:
            count = self.decoder.read_from(self.read_fd)
        except BlockingIOError:  # under sshd both directions may share one non-blocking socket
            return
        except OSError:
            count = 0
        if not count:
            raise Closed("the connection closed")

    def _wait(self, fd: int, event: int) -> None:
        if not ready([fd], self.patience, event):
            raise Silent(f"no answer for {self.patience:g} s")


def ready(fds: Sequence[int], seconds: Optional[float], event: int = select.POLLIN) -> List[int]:
    """Those of `fds` that are ready or closed, after waiting at most `seconds` for the first."""
    poller = select.poll()
    for fd in fds:
        poller.register(fd, event)
    return [fd for fd, _ in poller.poll(None if seconds is None else max(seconds, 0) * 1000)]


def join_frames(kind: str, frames: Sequence[Frame]) -> Frame:
    listed = [[frame.header, len(frame.body)] for frame in frames]
    return Frame({"kind": kind, "frames": listed}, b"".join(frame.body for frame in frames))


def split_frames(joined: Frame) -> List[Frame]:
    frames, start = [], 0
    for header, size in joined.header["frames"]:
        frames.append(Frame(header, joined.body[start : start + size]))
        start += size
    return frames


def pack_tensors(tensors: Sequence[Tensor]) -> Tuple[List[Any], bytes]:
    """A list for the header, and the body."""
    listed = [[t.name, t.dtype, [int(size) for size in t.shape], len(t.data)] for t in tensors]
    return listed, b"".join(tensor.data for tensor in tensors)


def unpack_tensors(listed: Sequence[Any], body: bytes) -> List[Tensor]:
    tensors, start = [], 0
    for name, dtype, shape, size in listed:
        tensors.append(Tensor(name, dtype, shape, body[start : start + size]))
        start += size
    return tensors
