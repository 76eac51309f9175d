"""How far a worker has got, so that a crash or a hang can be placed.

The worker writes one byte for each step to a pipe that nobody waits on. A message would wake the
agent, which takes longer than a tiny model runs.
"""

import os
from contextlib import suppress

from .interface import FIRST_STAGE

_NEXT_JOB = b"."
_MARKS = {"parse": b"p", "build": b"b", "run": b"r"}
_STAGES = {mark: stage for stage, mark in _MARKS.items()}
_PIPE_BYTES = 2**16


class ProgressWriter:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._stage = FIRST_STAGE

    def begin_job(self) -> None:
        self._stage = FIRST_STAGE
        os.write(self._fd, _NEXT_JOB)

    def enter(self, stage: str) -> None:
        if stage != self._stage:
            self._stage = stage
            os.write(self._fd, _MARKS[stage])


class ProgressReader:
    """Of one request, as far as it has been read."""

    def __init__(self, fd: int) -> None:
        """`fd` must not block."""
        self._fd = fd
        self.jobs = 0  # that have begun
        self.stage = FIRST_STAGE

    def read(self) -> bool:
        """Whether a job has begun since the last call."""
        before = self.jobs
        with suppress(BlockingIOError):
            marks = os.read(self._fd, _PIPE_BYTES)
            self.jobs += marks.count(_NEXT_JOB)
            self.stage = _STAGES.get(marks[-1:], FIRST_STAGE) if marks else self.stage
        return self.jobs > before
