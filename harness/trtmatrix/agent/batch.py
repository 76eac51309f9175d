"""Many small jobs in one request. Their answers wait here until the next such request.

The harness judges one batch while the next one runs, and reads nothing meanwhile. An answer that
was sent unasked could fill the pipe.
"""

import time
from typing import Callable, List, Sequence

from .protocol import Frame, join_frames, split_frames

SECONDS = 1.0
"""No job starts later than this, so that finished cells are soon shown and stored."""

MAX_BYTES = 2**20

_OUTCOMES = ("pass", "fail", "crash", "timeout", "flood", "unsupported")

RunJobs = Callable[[Sequence[Frame], List[Frame]], Frame]
"""Runs some of the first jobs. It gives the last one's answer, and adds the others' to the list."""


def left_out() -> Frame:
    """The harness runs such a job again by itself, and so reports a fault for the right cell."""
    return Frame({"kind": "left_out", "seconds": 0}, b"")


class BatchRunner:
    def __init__(self, run_jobs: RunJobs) -> None:
        self._run_jobs = run_jobs
        self._answers: List[Frame] = []
        self._size = 0
        self._is_complete = True

    def serve(self, request: Frame, send: Callable[[Frame], None]) -> None:
        """Send the answers to the last request, and then run the jobs of this one.

        If some of the last jobs were not reached, none runs: the harness sends those first.
        """
        send(join_frames("answers", self._answers))
        self._answers, self._size = [], 0
        if self._is_complete:
            self.extend(request)
        else:
            self._is_complete = True

    def extend(self, request: Frame) -> None:
        """Run some or all of the jobs of `request`, unless an earlier one was not reached."""
        jobs, deadline = split_frames(request), time.monotonic() + SECONDS
        while jobs and self._is_complete:
            answers = self._run_some(jobs)
            del jobs[: len(answers)]
            self._answers += answers
            self._size += sum(map(_size, answers))
            is_over = time.monotonic() > deadline or self._size > MAX_BYTES
            if jobs and (is_over or answers[-1].header["kind"] == "left_out"):
                self._is_complete = False

    def _run_some(self, jobs: Sequence[Frame]) -> List[Frame]:
        passed: List[Frame] = []
        started = time.monotonic()
        last = self._run_jobs(jobs, passed)
        if last.header["kind"] not in _OUTCOMES or len(last.body) > MAX_BYTES:
            return [*passed, left_out()]
        others = sum(answer.header["seconds"] for answer in passed)
        last.header["seconds"] = max(time.monotonic() - started - others, 0)
        return [*passed, last]


def _size(answer: Frame) -> int:
    return len(answer.body) + len(answer.header.get("log", ""))
