"""ONNX Runtime on the processor, from 1.10 on."""

import importlib
import json
import os
import re
import tempfile
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, Dict, List, Optional, Sequence

from ..interface import (
    Control,
    Description,
    Engine,
    Enter,
    Job,
    JobResult,
    LabFault,
    LoadedEngine,
    ModelFailure,
    NotInstalled,
    Settings,
    Tensor,
    Timing,
    Unsupported,
)
from ..protocol import MAX_BODY
from ..timing import busy_milliseconds, median, sample
from .arrays import size_of, to_arrays, with_outputs

# One call both reads the model and picks its kernels; only the message tells which part failed.
_WHILE_BUILDING = re.compile("NOT_IMPLEMENTED|Exception during initialization|bad_alloc")
_NO_NUMPY_TYPE = re.compile("No corresponding Numpy type|can't be converted to MLDataType")
_RAN = JobResult("run")
_IN_FP32 = "1"
_PROFILED_RUNS = 7
_MAX_OPTIONAL_BYTES = 2**28
_TOY_BYTES = 2**14
_KERNEL_SUFFIX = "_kernel_time"
_SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


def open_engine(settings: Settings) -> Engine:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # NumPy only holds the tensors here. Its idle threads would spin beside ONNX Runtime's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError as error:
        if error.name != "onnxruntime":
            raise LabFault(f"ONNX Runtime is installed but does not load: {error}") from None
        raise NotInstalled(
            "this Python has no onnxruntime. Name one that has with 'python', or use 'pip'."
        ) from None
    return _OnnxRuntime(runtime, settings)


class _OnnxRuntime(Engine):
    def __init__(self, runtime: Any, settings: Settings) -> None:
        self._runtime = runtime
        self._plugins = settings.plugins
        chosen = os.environ.get("OMP_NUM_THREADS", "")
        self._threads = int(chosen) if chosen.isdigit() else None
        self._one_thread = self._new_options(self._threads or 1)
        self._for_toys = self._new_options(self._threads or 1)
        # The memory arena and the Q/DQ optimizers take a tenth of a toy's time to set up.
        self._for_toys.enable_cpu_mem_arena = self._for_toys.enable_mem_pattern = False
        _add_entry(self._for_toys, "session.disable_quant_qdq", "1")
        # Left to count the cores itself, ONNX Runtime ties each thread to one of them. The threads
        # of the target and of the reference then wait for the same core, while another is idle.
        self._cores = self._threads or _physical_cores()
        self._all_cores = self._new_options(self._cores)

    def describe(self) -> Description:
        return Description(self._runtime.__version__, can_run=True, uses_gpu=False, facts={})

    def execute(self, job: Job, enter: Enter) -> JobResult:
        enter("parse")
        started = time.perf_counter()
        try:
            session = self._load(job, self._options_for(job))
        except Exception as error:
            if _WHILE_BUILDING.search(str(error)):
                enter("build")
            raise _failure(error, job) from None
        costs = {"build_s": time.perf_counter() - started}
        feeds = to_arrays(job.feeds)
        if feeds is None or len(feeds) < len(job.inputs):
            return JobResult("build", notes=["not run: an input is not a tensor of plain numbers"])
        enter("run")
        loaded = _LoadedModel(session, feeds, job)
        result = loaded.infer(feeds)
        if result.stage != "run":
            return result
        if job.timing:
            samples = loaded.time(job.timing)
            costs["throughput"] = 1000 * len(samples) / sum(samples)
            result = result._replace(samples_ms=samples, layers_ms=self._layer_times(job, feeds))
        if job.precision != "fp32" and not job.converted:
            note = f"ONNX Runtime has no {job.precision} mode: it ran the model's own types"
            result = result._replace(notes=[note, *result.notes], ran_as="fp32")
        return result._replace(costs=costs, loaded=loaded if job.keep_loaded else None)

    def control(self) -> Optional[Control]:
        # Of the workloads tried, compression follows networks best when the machine is busy.
        digits = " ".join(str(number**3) for number in range(1500)).encode()
        name = f"zlib {zlib.ZLIB_RUNTIME_VERSION}"
        return Control(name, lambda: busy_milliseconds(lambda: zlib.compress(digits)))

    def _options_for(self, job: Job) -> Any:
        if not job.optimize:
            options = self._new_options(self._cores)
            options.graph_optimization_level = self._runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
            return options
        # A spinning pool of threads makes latency swing tenfold on a machine with other work.
        if job.timing or job.load_engine:  # the accepted model is timed in turns
            return self._one_thread
        return self._for_toys if _is_toy(job) else self._all_cores

    def _layer_times(self, job: Job, feeds: Dict[str, Any]) -> Dict[str, float]:
        """From a session of its own, since profiling slows every run. Empty if that fails."""
        times: Dict[str, List[float]] = defaultdict(list)
        with suppress(Exception), tempfile.TemporaryDirectory() as folder:
            options = self._new_options(self._threads or 1)
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(folder, "profile")
            session = self._load(job, options)
            for _ in range(_PROFILED_RUNS):
                session.run(None, feeds)
            with open(session.end_profiling(), encoding="utf-8") as profile:
                for event in json.load(profile):
                    if event["name"].endswith(_KERNEL_SUFFIX):
                        times[event["name"][: -len(_KERNEL_SUFFIX)]].append(event["dur"] / 1000)
        return {layer: median(each) for layer, each in times.items()}

    def _load(self, job: Job, options: Any) -> Any:
        return self._runtime.InferenceSession(
            job.model, options, providers=["CPUExecutionProvider"]
        )

    def _new_options(self, threads: int) -> Any:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = threads
        # Newer releases round what meets quantised weights to int8, which costs 2% of accuracy.
        _add_entry(options, "session.qdq_matmulnbits_accuracy_level", _IN_FP32)
        # Without VNNI, its kernels for UINT8 times INT8 saturate at 16 bits.
        _add_entry(options, "session.x64quantprecision", "1")
        if not self._threads:  # an idle pool would take the cores from the reference's process
            _add_entry(options, "session.intra_op.allow_spinning", "0")
        for library in self._plugins:
            try:
                options.register_custom_ops_library(library)
            except Exception as error:
                raise LabFault(f"the plugin {library} does not load: {error}") from None
        return options


class _LoadedModel(LoadedEngine):
    def __init__(self, session: Any, feeds: Dict[str, Any], job: Job) -> None:
        self._session, self._feeds, self._job = session, feeds, job
        self._names = [output.name for output in session.get_outputs()]

    def infer(self, feeds: Optional[Dict[str, Any]]) -> JobResult:
        try:
            values = self._session.run(None, feeds)
        except Exception as error:
            if _NO_NUMPY_TYPE.search(str(error)):
                return JobResult("build", notes=["not run: NumPy lacks a type that the model uses"])
            raise _failure(error, self._job) from None
        if not self._job.want_outputs:
            return _RAN
        if self._job.outputs_optional and _MAX_OPTIONAL_BYTES < size_of(values) <= MAX_BODY:
            note = f"not checked for NaN: the outputs are over {_MAX_OPTIONAL_BYTES >> 20} MiB"
            return JobResult("run", notes=[note])
        return with_outputs(_RAN, self._names, values)

    def run(self, feeds: Sequence[Tensor]) -> JobResult:
        return self.infer(to_arrays(feeds))

    def time(self, timing: Timing) -> Sequence[float]:
        def timed_run() -> float:
            start = time.perf_counter()
            self._run_once()
            return (time.perf_counter() - start) * 1000

        return sample(timed_run, timing)

    def turn(self) -> float:
        return busy_milliseconds(self._run_once)

    def close(self) -> None:
        self._session = None

    def _run_once(self) -> None:
        try:
            self._session.run(None, self._feeds)
        except Exception as error:
            raise _failure(error, self._job) from None


def _add_entry(options: Any, key: str, value: str) -> None:
    if hasattr(options, "add_session_config_entry"):
        options.add_session_config_entry(key, value)


def _physical_cores() -> int:
    """Among those that this process may use. Two hardware threads of one core count once."""
    cores = set()
    for number in os.sched_getaffinity(0):
        try:
            with open(_SIBLINGS.format(number), "rb") as siblings:
                cores.add(siblings.read())
        except OSError:
            cores.add(b"%d\n" % number)
    return len(cores)


def _is_toy(job: Job) -> bool:
    """Whether it has no Q/DQ nodes, and is too small to be worth starting a pool of threads."""
    with open(job.model, "rb", buffering=0) as file:
        start = file.read(_TOY_BYTES)
    size = len(start) + sum(len(tensor.data) for tensor in job.feeds)
    return size < _TOY_BYTES and b"quantizelinear" not in start.lower()


def _failure(error: Exception, job: Job) -> Exception:
    if not os.path.exists(job.model):
        return LabFault(f"{job.model} vanished during the run.")
    if isinstance(error, TypeError):  # the bindings refused our call, and never saw the model
        return LabFault(f"ONNX Runtime refused the call: {str(error).splitlines()[0]}")
    if "Failed to construct locale" in str(error):
        return Unsupported("the target lacks the locale that the model names; run `locale-gen`")
    # The path differs from one target to the next, and says nothing about the failure.
    message = str(error).replace(f"Load model from {job.model} failed:", "").strip()
    return ModelFailure(message or type(error).__name__)
