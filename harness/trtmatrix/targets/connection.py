"""One running agent: its process on this machine, and the pipe to it."""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE

import trtmatrix.agent
from trtmatrix.agent.boot import FOLDER, LOADER, payload
from trtmatrix.agent.log_excerpt import Excerpt
from trtmatrix.agent.protocol import Channel, ChannelError, Closed, Frame, Header, Silent, ready
from trtmatrix.errors import LabFaultError, LastingFaultError, TrtmatrixError
from trtmatrix.processes import signal_group, start, status_within
from trtmatrix.targets.transport import Transport

SILENCE = 30.0
"""Seconds without a byte after which a target counts as frozen. A busy agent speaks each second."""

_EXIT_SECONDS = 3.0
_QUICK_EXIT_SECONDS = 0.2


class Connection:
    """Only `interrupt` may be called from another thread."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        command = transport.python(["-c", LOADER, "trtmatrix-agent"])
        self._is_own_python = transport.shares_files and command[0] == sys.executable
        try:
            self._process = start(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)
        except OSError as error:
            problem = f"cannot start {command[0]}: {error.strerror}"
            raise LastingFaultError(problem, "Check the path, or install it.") from None
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._silence = _silence()
        self._channel = Channel(
            self._stdout.fileno(), self._stdin.fileno(), max(self._silence, SILENCE)
        )
        self._frozen = False
        self._stderr = Excerpt()
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._listener = threading.Thread(target=self._keep_stderr, daemon=True)

    def greet(self, hello: Header) -> Frame:
        """Send the agent's source and, once it answers, its settings. Gives that answer."""
        start_thread(self._listener)
        try:
            self._channel.write(_agent_program(self._is_own_python))
            started = self._channel.receive()
            self._channel.send(hello | {"abandoned_after": 2 * self._silence})
        except ChannelError as error:
            raise self._lost(error, started=False) from None
        self._channel.patience = self._silence
        start_thread(threading.Thread(target=self._ping, daemon=True))
        return started

    def send(self, header: Header, body: bytes = b"") -> None:
        try:
            with self._sending:
                self._channel.send(header, body)
        except ChannelError as error:
            raise self._lost(error) from None

    def receive(self) -> Frame:
        try:
            return self._channel.receive()
        except ChannelError as error:
            raise self._lost(error) from None

    def interrupt(self) -> None:
        """Make a waiting `receive` fail now."""
        self._process.terminate()

    def hang_up(self) -> None:
        """Closing the pipe is what ends the agent; ending an SSH client would not."""
        self._closed.set()
        if self._frozen:
            signal_group(self._process, signal.SIGKILL)
        with self._sending:
            self._stdin.close()

    def close(self) -> None:
        self.hang_up()
        ready([self._stdout.fileno()], _QUICK_EXIT_SECONDS)  # wakes sooner than the polling below
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if status_within(self._process, _EXIT_SECONDS) is None:
                signal_group(self._process, ending)
        self._process.wait()
        self._stdout.close()

    def _lost(self, error: ChannelError, *, started: bool = True) -> TrtmatrixError:
        status = None
        self._frozen = isinstance(error, Silent)
        if isinstance(error, Closed):
            status = status_within(self._process, _EXIT_SECONDS)
            self._listener.join(0 if status is None else 1)
        said = self._stderr.text(8192)
        if not started:
            said += self._channel.decoder.banner[-2048:].decode(errors="replace")
        if known := self._transport.diagnose(status, said):
            return known
        last_words = " ".join(said.strip().splitlines()[-2:])[:300]
        what = "lost the agent" if started else "the agent did not start"
        problem = f"{what} on {self._transport.label}: {error}"
        return LabFaultError(
            f"{problem} ({last_words})" if last_words else problem, "Try `trtmatrix doctor`."
        )

    def _keep_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            while data := stream.read(2**16):
                self._stderr.add(data)

    def _ping(self) -> None:
        """Lets the agent tell a harness that is busy elsewhere from a link that is dead."""
        with suppress(ChannelError):
            while not self._closed.wait(self._silence / 6):
                with self._sending:
                    if not self._closed.is_set():
                        self._channel.send({"kind": "ping"})


def start_thread(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:
        remedy = "Raise the limit on memory or processes (`ulimit -v`, `ulimit -u`)."
        raise LabFaultError("this machine cannot start another thread", remedy) from None


def _silence() -> float:
    with suppress(KeyError, ValueError):
        return max(float(os.environ["TRTMATRIX_SILENCE"]), 2.0)
    return SILENCE


def agent_sources() -> dict[str, str]:
    """The text of each of the agent's modules, by its path within the package."""
    folder = Path(trtmatrix.agent.__file__).parent
    files = sorted(folder.rglob("*.py"))
    return {file.relative_to(folder).as_posix(): file.read_text("utf-8") for file in files}


@cache
def _agent_program(is_own_python: bool) -> bytes:
    if not is_own_python:
        return payload(agent_sources(), "server")
    folder = Path(trtmatrix.agent.__file__).parent
    own = {"boot.py": (folder / "boot.py").read_text("utf-8"), FOLDER: str(folder)}
    return payload(own, "server")
