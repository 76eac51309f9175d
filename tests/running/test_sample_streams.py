"""How the samples of a dataset reach the target and the reference, on the real ONNX Runtime."""

import os
import threading

import numpy as np
import pytest

from tests.support.unruly_engine import write_model
from trtmatrix.agent import shared_file
from trtmatrix.agent.engines import onnxruntime
from trtmatrix.agent.interface import Job
from trtmatrix.cases.discovery import find_cases
from trtmatrix.config.records import EngineKind, ModelSpec, TargetSpec
from trtmatrix.running import prefetch
from trtmatrix.running.reference import Expected, Reference
from trtmatrix.running.target_runner import TargetRunner
from trtmatrix.targets.connection import Connection
from trtmatrix.targets.session import Session

CPU = TargetSpec(name="cpu", engine=EngineKind.ONNXRUNTIME)
SIGNATURE = "(float[n,1024] x) => (float[n,1024] y, float[] s)"
ROWS = (64, 300, 40, 1, 128)  # the fourth is too small for the shared file


@pytest.fixture
def case(tmp_path, monkeypatch):
    """The model's `y` is twice its golden model's, and so wrong by each sample's own number."""
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "data").mkdir()
    for number, rows in enumerate(ROWS):
        np.save(tmp_path / f"data/{number}.npy", np.full((rows, 1024), number, "f"))
    model = write_model(tmp_path / "m.onnx", SIGNATURE + "{ y = Add(x, x) s = ReduceMax(x) }")
    golden = write_model(tmp_path / "g.onnx", SIGNATURE + "{ y = Relu(x) s = ReduceMin(x) }")
    spec = ModelSpec(source=str(model), inputs=tmp_path / "data", reference=golden)
    return find_cases([spec]).cases[0]


def measure(case):
    with TargetRunner(CPU) as runner:
        return runner.measure(case)


def assert_each_sample_met_its_own_reference(cell):
    y, s = cell.accuracy
    assert (y.samples, y.value, y.largest_error, y.worst) == (5, 0.2, 4, "4.npy")
    assert (s.samples, s.value) == (5, 1)


@pytest.fixture
def piped(monkeypatch):
    """The sizes of the samples that went down a pipe."""
    sizes, send = [], Connection.send

    def counted(connection, header, body=b""):
        if header["kind"] == "sample" and body:
            sizes.append(len(body) // 4096)
        send(connection, header, body)

    monkeypatch.setattr(Connection, "send", counted)
    return sizes


def test_large_samples_of_any_size_go_through_a_file(case, piped):
    assert_each_sample_met_its_own_reference(measure(case))
    assert piped == [1, 1]


@pytest.mark.parametrize("trouble", ["another namespace", "full disk"])
def test_samples_go_down_the_pipe_where_the_file_is_of_no_use(case, piped, monkeypatch, trouble):
    if trouble == "full disk":
        monkeypatch.setattr(shared_file.os, "pwrite", lambda fd, data, offset: len(data) // 2)
    else:
        monkeypatch.setattr(shared_file, "_identity", lambda status: "some other file")
    assert_each_sample_met_its_own_reference(measure(case))
    assert sorted(piped) == sorted(ROWS[1:] * 2)


def test_the_reference_and_the_target_work_on_a_sample_at_the_same_time(case, monkeypatch):
    both, sample = threading.Barrier(2, timeout=60), Session.sample
    monkeypatch.setattr(Session, "sample", lambda *given: (both.wait(), sample(*given))[1])
    assert_each_sample_met_its_own_reference(measure(case))


def test_they_take_turns_where_no_thread_can_start(case, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(prefetch.ThreadPoolExecutor, "_adjust_thread_count", refuse)
    assert_each_sample_met_its_own_reference(measure(case))


def test_a_reference_that_gives_up_is_not_asked_again(case, monkeypatch):
    asked, of_sample = [], Reference._of_sample

    def giving_up(reference, case, sample, **options):
        asked.append(sample.name)
        if sample.name == "2.npy":
            return Expected(None, "not compared: no reference can run it")
        return of_sample(reference, case, sample, **options)

    monkeypatch.setattr(Reference, "_of_sample", giving_up)
    cell = measure(case)
    assert asked == ["0.npy", "1.npy", "2.npy"]
    assert cell.accuracy[0].samples == 2
    assert "not compared: no reference can run it" in cell.notes


def test_ctrl_c_does_not_wait_for_the_reference():
    began, interrupted = threading.Event(), threading.Event()

    def slow(sample, index):
        began.set()
        interrupted.wait(60)
        return Expected({})

    with pytest.raises(KeyboardInterrupt), prefetch.Prefetcher(slow, interrupted.set) as ahead:
        ahead.prefetch(None, 1)
        began.wait()
        raise KeyboardInterrupt
    assert interrupted.is_set()


def test_the_threads_of_one_core_count_once(tmp_path, monkeypatch):
    for number, siblings in {0: "0,4", 4: "0,4", 1: "1,5", 2: "2,6"}.items():
        (tmp_path / str(number)).write_text(f"{siblings}\n")
    monkeypatch.setattr(onnxruntime, "_SIBLINGS", str(tmp_path / "{}"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 1, 9})
    assert onnxruntime._physical_cores() == 3


@pytest.mark.parametrize(
    ("body", "is_toy"),
    [("y = Neg(x)", True), ("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", False)],
)
def test_a_tiny_model_with_q_dq_nodes_keeps_the_optimizers_for_them(tmp_path, body, is_toy):
    graph = f"(float[4] x) => (float[4] y) <float s = {{0.5}}> {{ {body} }}"
    job = Job(str(write_model(tmp_path / "m.onnx", graph)), [], [], ["y"])
    assert onnxruntime._is_toy(job) is is_toy
