"""Starting the agents on this machine while a run still reads its models."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Self

from trtmatrix.config.records import EngineKind, TargetSpec
from trtmatrix.errors import LabFaultError
from trtmatrix.progress import Say, silent
from trtmatrix.targets.connection import start_thread
from trtmatrix.targets.local import LocalTransport
from trtmatrix.targets.replies import Ready
from trtmatrix.targets.session import Session


class EarlySession(Session):
    """Opens in the background. The first call of `open` gives that outcome, also a fault."""

    def __init__(self, target: TargetSpec) -> None:
        super().__init__(target, LocalTransport(target.python))
        self.has_opened = False
        self._opening: Future[Ready] | None = Future()
        start_thread(threading.Thread(target=self._open_early, args=[self._opening], daemon=True))

    def open(self, say: Say) -> Ready:
        if self._opening is None:
            return super().open(say)
        self._opening.exception()  # waits
        opened, self._opening, self._say = self._opening, None, say
        return opened.result()

    def close(self) -> None:
        while self._opening and not self._opening.done():
            self.interrupt()  # again and again, since the process may not have started yet
            wait([self._opening], 0.05)
        self._opening = None
        super().close()

    def _open_early(self, opening: Future[Ready]) -> None:
        try:
            opening.set_result(super().open(silent))
            self.has_opened = True
        except BaseException as error:
            opening.set_exception(error)


class EarlySessions:
    """Only for ONNX Runtime in a Python that is here already. If the run then turns out to have a
    mistake in it, nothing has been contacted or installed, and no GPU has been touched.
    """

    def __init__(self, targets: Iterable[TargetSpec] = ()) -> None:
        self._targets = [target for target in targets if _is_at_hand(target)]
        self._sessions: dict[str, EarlySession] = {}

    def __enter__(self) -> Self:
        with suppress(LabFaultError):  # no further thread can start; the run then says so
            for target in self._targets:
                self._sessions[target.name] = EarlySession(target)
        return self

    def __exit__(self, *_: object) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def is_open(self, target: TargetSpec) -> bool:
        return target.name in self._sessions and self._sessions[target.name].has_opened

    def get(self, target: TargetSpec) -> EarlySession | None:
        return self._sessions.get(target.name)


def _is_at_hand(target: TargetSpec) -> bool:
    is_here = not (target.unset or target.ssh or target.image or target.pip)
    return is_here and target.engine is EngineKind.ONNXRUNTIME
