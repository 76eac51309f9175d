"""The runners of a run's targets, and the reference that they share."""

from collections import defaultdict
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Self

from trtmatrix.cases.records import Case
from trtmatrix.config.records import Matrix, TargetSpec
from trtmatrix.errors import LabFaultError, NotSetUpError
from trtmatrix.history.confirm import pair_from_ms
from trtmatrix.progress import Say, silent
from trtmatrix.running import batches
from trtmatrix.running.reference import Reference
from trtmatrix.running.selection import Selection
from trtmatrix.running.target_runner import RunOptions, TargetRunner
from trtmatrix.targets.early_start import EarlySessions
from trtmatrix.targets.frames import Caching
from trtmatrix.targets.routes import transports_for


class Runners:
    def __init__(
        self,
        matrix: Matrix,
        selection: Selection,
        say: Say = silent,
        early: EarlySessions | None = None,
    ) -> None:
        self._matrix, self._selection, self._say = matrix, selection.anchored(), say
        self._early = early or EarlySessions()
        self._reference = Reference()
        self._pools: dict[str, list[TargetRunner]] = {}
        self._found: dict[str, list[Case]] = defaultdict(list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def pool(self, target: TargetSpec) -> list[TargetRunner]:
        """One for each host that serves `target`."""
        if target.name not in self._pools:
            self._pools[target.name] = [
                TargetRunner(
                    target,
                    timeout=self._matrix.timeout,
                    timing=self._matrix.timing,
                    say=self._say,
                    transport=transport,
                    reference=self._reference,
                    options=self._options(target),
                    started=self._early.get(target),
                )
                for transport in transports_for(target)
            ]
        return self._pools[target.name]

    def run_ahead(self, target: TargetSpec, case: Case) -> None:
        """Let an agent that has started early work while further models are read.

        Only for an untimed run in which every case that is found is going to be measured.
        """
        found = self._found[target.name]
        found.append(case)
        if len(found) >= batches.SIZE and self._early.is_open(target):
            [runner] = self.pool(target)
            with suppress(LabFaultError, NotSetUpError):  # its cells are going to say why
                runner.facts()
            runner.expect(found, at_once=True)
            found.clear()

    def interrupt(self) -> None:
        for runner in chain(*self._pools.values()):
            runner.interrupt()
        self._reference.interrupt()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._reference.close)
            for runner in chain(*self._pools.values()):
                stack.callback(runner.close)

    def _options(self, target: TargetSpec) -> RunOptions:
        asked = self._selection
        caching = Caching(
            save=asked.keep_engines is not None,
            reuse=asked.reuse_engines,
            timing_cache=target.engine.is_tensorrt,
            pair_from_ms=pair_from_ms(self._matrix.slowdown),
        )
        folder = Path(asked.keep_engines) if asked.keep_engines else None
        return RunOptions(watch=True, caching=caching, engines_folder=folder)
