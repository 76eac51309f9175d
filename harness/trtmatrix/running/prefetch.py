"""Computing a sample's expected outputs on the host while the target runs the same sample."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from trtmatrix.cases.samples import Sample
from trtmatrix.running.reference import Expected


class Prefetcher:
    """Once the reference has no outputs for one sample, it is not asked about the later ones."""

    def __init__(
        self, compute: Callable[[Sample, int], Expected], interrupt: Callable[[], None]
    ) -> None:
        """`interrupt` makes a call of `compute` in another thread end now."""
        self._compute, self._interrupt = compute, interrupt
        self._thread = ThreadPoolExecutor(1)  # it starts with the first `prefetch`
        self._started: dict[int, Future[Expected]] = {}
        self._has_given_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self._thread.shutdown(
                wait=not isinstance(error, KeyboardInterrupt), cancel_futures=True
            )
        finally:
            if not all(future.done() for future in self._started.values()):
                self._interrupt()  # after Ctrl-C, nobody waits for a slow sample

    def prefetch(self, sample: Sample, index: int) -> None:
        try:
            self._started[index] = self._thread.submit(self._expected, sample, index)
        except RuntimeError:  # no further thread can start, so `get` does the work
            self._thread.shutdown(cancel_futures=True)

    def get(self, sample: Sample, index: int) -> Expected:
        if index not in self._started:
            return self._expected(sample, index)
        expected = self._started[index].result()
        del self._started[index]
        return expected

    def _expected(self, sample: Sample, index: int) -> Expected:
        if self._has_given_up:
            return Expected(None)
        expected = self._compute(sample, index)
        if expected.outputs is None:
            self._has_given_up = True
        return expected
