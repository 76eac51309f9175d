"""Measuring cases on one host of one target, whatever goes wrong with it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

from trtmatrix.cases.output_checks import OutputWatch
from trtmatrix.cases.records import Case
from trtmatrix.cells import Cell, Precision, Status
from trtmatrix.config.records import DEFAULT_TIMEOUT, EngineKind, TargetSpec, TimingSpec
from trtmatrix.errors import InputError, LabFaultError, LastingFaultError, NotSetUpError
from trtmatrix.history.confirm import Timer
from trtmatrix.progress import Say, silent
from trtmatrix.running import engine_files
from trtmatrix.running.batches import BatchedJob, Batches
from trtmatrix.running.cell_fields import case_fields, cell_settings, target_facts
from trtmatrix.running.file_watch import FileWatch
from trtmatrix.running.judging import held_to_budget
from trtmatrix.running.measuring import AgentCalls, Measurement, MetricError, OnOutputs
from trtmatrix.running.redaction import Redactor
from trtmatrix.running.reference import Reference, host_version
from trtmatrix.running.requests import plan_job
from trtmatrix.targets.frames import Caching
from trtmatrix.targets.gpus import known_mismatch
from trtmatrix.targets.replies import Ready
from trtmatrix.targets.routes import transports_for
from trtmatrix.targets.session import Session
from trtmatrix.targets.transport import Transport
from trtmatrix.versions import satisfies_pin

PAUSES = (0.5, 2.0)
"""Seconds before each further try after a lab fault."""

REBOOT_PAUSES = (0.5, 2.0, 5.0, 15.0, 30.0)
"""The same for a board or a daemon that has worked in this run, and may be restarting."""

FAULTY_CELLS = 3
"""After so many lab faults in a row, a target is given up although it can be reached."""


class Interrupted(BaseException):
    """Raised in the thread of a runner that another thread has interrupted."""


class AgentSession(AgentCalls, Protocol):
    def open(self, say: Say) -> Ready: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    """What `run` adds to a plain measurement. The other verbs leave no trace in a build."""

    watch: bool = False  # look for outputs that are not finite, or do not follow the inputs
    caching: Caching | None = None
    engines_folder: Path | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Arguments:
    """The arguments of `measure`."""

    case: Case
    timed: bool = False
    retime: Callable[[Cell, Timer], Cell] | None = None
    on_outputs: OnOutputs | None = None
    abort: bool = False


class TargetRunner:
    """One running agent. A fault of the target comes back as a cell, and is never raised."""

    def __init__(
        self,
        target: TargetSpec,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        timing: TimingSpec | None = None,
        say: Say = silent,
        transport: Transport | None = None,
        reference: Reference | None = None,
        options: RunOptions | None = None,
        session: AgentSession | None = None,
        started: Session | None = None,
    ) -> None:
        """With `session`, such as one of stored answers, nothing is tried twice.

        `started` is a session over `transport` that has begun to open.
        """
        self._options = options or RunOptions()
        self._retries = session is None
        self.target = target
        self._timeout = timeout
        self.timing = timing or TimingSpec()
        self._redactor = Redactor(target.env, target.pip)
        self._say: Say = lambda line: say(self._redactor.text(line))
        self.place = target.name
        if session is None:
            transport = transport or transports_for(target)[0]
            self.place, session = transport.label, started or Session(target, transport)
        self._session = session
        self._mismatch: str | None = None
        self._cleanup = ExitStack()
        self._reference = reference or self._cleanup.enter_context(Reference())
        self._ready: Ready | None = None
        self._batches: Batches | None = None
        self._has_worked = False
        self._faulty_cells = 0
        self._interrupted = threading.Event()
        self.out_of_service: LabFaultError | NotSetUpError | None = None
        """Why nothing more is tried here."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def facts(self) -> Mapping[str, str]:
        """Connect, and describe the target. Raises `NotSetUpError` or `LabFaultError`."""
        ready = self._connect()
        return {**ready.facts, "version": ready.version}

    def expect(self, cases: Iterable[Case], *, at_once: bool = False) -> None:
        """Say that these will be measured in this order, and not timed. Small ones then run ahead.

        That is only done on this machine's processor. Elsewhere a build takes far longer than a
        request, and a GPU's engine must stay loaded for a second sample.
        """
        ready, session = self._ready, self._session
        if not (ready and isinstance(session, Session) and session.shares_files):
            return
        if ready.uses_gpu or self._options.engines_folder:
            return
        self._batches = self._batches or Batches(
            session, lambda case: self._measurement(_Arguments(case=case), self._connect())
        )
        self._batches.add(cases)
        if at_once:
            with self._batches_dropped_on_fault():
                self._batches.run_ahead()

    def measure(
        self,
        case: Case,
        *,
        timed: bool = False,
        retime: Callable[[Cell, Timer], Cell] | None = None,
        on_outputs: OnOutputs | None = None,
        abort: bool = False,
    ) -> Cell:
        """Raises `InputError` only for a mistake in the case's `compare`.

        `retime` is given a timed pass while its engine is still loaded. `on_outputs` takes the
        outputs, which are then not compared. `abort` makes the engine's process crash.
        """
        batched = self._batched(case)
        started = time.monotonic() - (batched.response.answer.seconds if batched else 0)
        arguments = _Arguments(
            case=case, timed=timed, retime=retime, on_outputs=on_outputs, abort=abort
        )
        cell = self._measure_with_retries(arguments, batched)
        cell = cell if cell.measured else self._redactor.cell(cell)
        self._faulty_cells = self._faulty_cells + 1 if cell.status is Status.ERROR else 0
        return cell.replace(seconds=round(time.monotonic() - started, 4))

    def interrupt(self) -> None:
        """From another thread: make the call in progress raise `Interrupted`."""
        self._interrupted.set()
        self._session.interrupt()

    def release(self) -> None:
        """Only `close` may follow. An agent on this machine exits meanwhile; others are closed."""
        if isinstance(self._session, Session) and self._session.shares_files:
            self._session.hang_up()
        else:
            self.close()

    def close(self) -> None:
        with self._cleanup:
            self._disconnect()

    def _batched(self, case: Case) -> BatchedJob | None:
        if self._batches is None:
            return None
        if self._ready is None:
            self._batches.skip(case)
            return None
        with self._batches_dropped_on_fault():
            return self._batches.take(case)
        return None

    @contextmanager
    def _batches_dropped_on_fault(self) -> Iterator[None]:
        try:
            yield
        except (LabFaultError, MemoryError) as fault:
            self._disconnect()
            self._wait_to_retry(str(fault) or "out of memory", 0)

    def _measure_with_retries(self, arguments: _Arguments, batched: BatchedJob | None) -> Cell:
        case, pauses = arguments.case, list(PAUSES if self._retries else ())
        while True:
            try:
                ready = self._connect()
            except NotSetUpError as reason:
                return self._cell(case, status=Status.UNAVAILABLE, message=str(reason))
            except LabFaultError as fault:
                return self._cell(case, status=Status.ERROR, message=str(fault))
            try:
                cell = self._measure_once(arguments, ready, batched)
            except MetricError as failure:
                raise failure.error from None
            except MemoryError:
                self._disconnect()
                problem = "this machine ran out of memory for the model's inputs or outputs"
                return self._cell(case, status=Status.ERROR, message=problem)
            except InputError as error:
                return self._cell(case, status=Status.ERROR, message=str(error))
            except (LabFaultError, NotSetUpError) as fault:
                cell = self._cell(case, status=Status.ERROR, message=str(fault))
            if cell.status is Status.TIMEOUT and self._mismatch:
                message, pauses = f"{cell.message}; {self._mismatch}", []
                cell = self._cell(case, status=Status.ERROR, message=message, log=cell.log)
            if cell.status is not Status.ERROR:
                return cell
            self._disconnect()
            batched = None
            if not pauses:
                # One model alone may crash a board, so the next model is still tried.
                if self._faulty_cells + 1 >= FAULTY_CELLS and self._retries:
                    self._take_out(LabFaultError(cell.message or "lab fault"))
                return cell
            self._wait_to_retry(cell.message, pauses.pop(0))

    def _measure_once(
        self, arguments: _Arguments, ready: Ready, batched: BatchedJob | None
    ) -> Cell:
        case, folder = arguments.case, self._options.engines_folder
        if lack := _lacks_precision(case, self.target, ready):
            return self._cell(case, status=Status.UNAVAILABLE, message=lack)
        try:
            files = batched.files if batched else FileWatch(case.model)
            measurement = batched.measurement if batched else self._measurement(arguments, ready)
            cell = measurement.run(batched.response if batched else None)
            files.check()
            answer, job = measurement.answer, measurement.plan.request.job
            if arguments.retime and cell.status is Status.PASS:
                cell = arguments.retime(cell, measurement)
            cell = held_to_budget(cell)
            if folder and cell.measured and answer.kind == "pass":
                cell = self._with_engine(cell, folder, answer.engine_sha256)
        finally:
            self._session.done()
        cell = self._redactor.cell(cell) if cell.measured else cell
        if cell.engine_file and answer.engine_sha256:
            flags = [self._redactor.text(flag) for flag in answer.flags]
            engine_files.write_record(cell, answer.engine_sha256, flags, job.inputs)
        return cell

    def _measurement(self, arguments: _Arguments, ready: Ready) -> Measurement:
        case, options = arguments.case, self._options
        is_reference = self._retries and _is_the_reference(self.target, ready.version)
        compare = not (arguments.on_outputs or (is_reference and case.spec.reference is None))
        plan = plan_job(
            case,
            self.target,
            timeout=case.spec.timeout or self.target.timeout or self._timeout,
            can_run=ready.can_run,
            strongly_typed=ready.strongly_typed,
            timing=self.timing if arguments.timed else None,
            compare=compare,
            watch=options.watch,
            read_outputs=bool(arguments.on_outputs or case.spec.compare),
            keep_loaded=bool(arguments.retime and arguments.timed),
            abort=arguments.abort,
            caching=options.caching,
        )
        # The free disk is for `doctor`; it is no condition of a measurement.
        facts = {name: fact for name, fact in ready.facts.items() if name != "free_disk_mb"}
        known = {"version": ready.version, "environment": facts, "software": ready.software}
        return Measurement(
            agent=self._session,
            ready=ready,
            case=case,
            plan=plan,
            blank=self._cell(
                case, status=Status.ERROR, settings=cell_settings(case, self.target), **known
            ),
            reference=self._reference if compare else None,
            watch=OutputWatch(case) if plan.watch else None,
            on_outputs=arguments.on_outputs,
        )

    def _with_engine(self, cell: Cell, folder: Path, sha256: str | None) -> Cell:
        if self.target.engine is EngineKind.ONNXRUNTIME:
            return replace(cell, notes=(*cell.notes, "no engine kept: ONNX Runtime builds none"))
        if sha256 is None:
            problem = "the target could not save the engine"
            raise LabFaultError(problem, "Free some space there, or run without --keep-engines.")
        path = engine_files.engine_path(folder, cell)
        engine_files.write_engine(path, self._session.fetch(), sha256)
        return replace(cell, engine_file=str(path))

    def _connect(self) -> Ready:
        may_restart = self._has_worked and (self.target.ssh or self.target.image)
        pauses = list(REBOOT_PAUSES if may_restart else PAUSES) if self._retries else []
        while self._ready is None and not self._interrupted.is_set():
            if self.out_of_service:
                raise self.out_of_service.with_traceback(None)
            try:
                self._ready = self._checked(self._session.open(self._say))
                self._has_worked = True
            except (LabFaultError, NotSetUpError) as error:
                self._disconnect()
                # A target that worked a moment ago was set up, whatever it looks like now.
                lost = self._has_worked and isinstance(error, NotSetUpError)
                fault = LabFaultError(str(error)) if lost else error
                if pauses and not isinstance(fault, LastingFaultError | NotSetUpError):
                    self._wait_to_retry(fault.problem, pauses.pop(0))
                else:
                    self._take_out(fault)
        if self._ready is None or self._interrupted.is_set():
            raise Interrupted
        return self._ready

    def _checked(self, ready: Ready) -> Ready:
        pin = self.target.version
        if pin and not satisfies_pin(ready.version, pin):
            raise LastingFaultError(
                f"the target has version {ready.version or 'unknown'}, not the pinned {pin}",
                "Correct `version`, or point the target at the right board or image.",
            )
        mismatch = known_mismatch(self.target.engine, ready.version, ready.facts)
        if mismatch and mismatch != self._mismatch:
            self._say(f"{self.target.name}: warning: {mismatch}")
        self._mismatch = mismatch
        return ready.model_copy(update={"facts": target_facts(ready)})

    def _wait_to_retry(self, problem: str | None, pause: float) -> None:
        if not self._interrupted.is_set():
            self._say(f"{self.target.name}: lab fault, trying again: {problem}")
        if self._interrupted.wait(pause):
            raise Interrupted

    def _take_out(self, reason: LabFaultError | NotSetUpError) -> None:
        if self._interrupted.is_set():
            raise Interrupted
        self.out_of_service = type(reason)(self._redactor.text(reason.problem), reason.remedy)
        if len(self.target.ssh) > 1:  # its cells go to the other hosts, so no cell reports it
            self._say(f"{self.target.name}: {self.place} leaves the pool: {self.out_of_service}")

    def _disconnect(self) -> None:
        self._ready = None
        if self._batches:
            self._batches.forget()
        self._session.close()

    def _cell(self, case: Case, **fields: Any) -> Cell:
        fields.setdefault("version", self.target.version)
        return Cell(
            **case_fields(case), target=self.target.name, engine=self.target.engine.value, **fields
        )


def _lacks_precision(case: Case, target: TargetSpec, ready: Ready) -> str | None:
    """trtexec would quietly build another precision, and the cell would pass."""
    if case.precision is Precision.FP32 or not target.engine.is_tensorrt:
        return None
    from trtmatrix.platforms import lacks_precision

    return lacks_precision(ready.facts.get("module") or target.module, case.precision)


def _is_the_reference(target: TargetSpec, version: str) -> bool:
    """Whether this is the very ONNX Runtime that the expected outputs come from."""
    elsewhere = target.ssh or target.image or target.library_path or "PYTHONPATH" in target.env
    return target.engine is EngineKind.ONNXRUNTIME and not elsewhere and version == host_version()
