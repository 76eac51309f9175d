"""Whole runs that keep, reuse and pair engines: on TensorRT-RTX, and on the doubles."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from tests.engines.test_rtx import NEW, target_for
from tests.support.doubles import CHAIN, DYNAMIC, write_case
from tests.support.needs import x86_linux
from trtmatrix.api.accept import accept
from trtmatrix.api.run import run
from trtmatrix.running.target_runner import TargetRunner

DOUBLES = [("tensorrt", "8.2.1.8"), ("trtexec", "10.3.0")]
LONGER = "(float[2,3] x) => (float[2,3] y) { t = Neg(x)\n u = Relu(t)\n y = Relu(u) }"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_case(tmp_path / "m.onnx", CHAIN)


def write_matrix(target, **model):
    env = {**target.env, "TRTMATRIX_CACHE": str(Path("cache").absolute())}
    fields = {"engine": target.engine, "python": str(target.python), "env": env}
    fields |= {"trtexec": target.trtexec} if target.trtexec else {}
    timing = {"warmup": 0, "budget": 0, "min_runs": 3}
    matrix = {"models": [{"path": "m.onnx"} | model], "targets": {"t": fields}, "timing": timing}
    Path("matrix.yaml").write_text(json.dumps(matrix))


def builds(lab):
    return sum("loadEngine" not in entry.get("options", ()) for entry in lab.journal())


@x86_linux
def test_a_real_engine_comes_back_with_its_record_and_is_built_once(tmp_path):
    write_matrix(target_for(NEW), precisions=["fp32", "fp16"], budget={"engine_mb": 1e-6})
    first = run(keep_engines="out", reuse_engines=True).cells
    assert [(cell.status, cell.builds) for cell in first] == [("pass", 1)] * 2
    assert first[1].engine_file == str(tmp_path / "out/t/m.fp16.engine")  # from any folder
    engine = (tmp_path / "out/t/m.fp16.engine").read_bytes()
    record = json.loads((tmp_path / "out/t/m.fp16.json").read_text())
    assert record["sha256"] == hashlib.sha256(engine).hexdigest()
    assert (record["model_hash"], record["version"]) == (first[1].model_hash, NEW)
    assert record["costs"]["engine_mb"] == pytest.approx(len(engine) / 2**20, rel=1e-4)
    assert record["over_budget"] == ["engine_mb"]

    again = run(keep_engines="again", reuse_engines=True).cells
    assert [(cell.engine_reused, cell.builds) for cell in again] == [(True, 0)] * 2
    assert [cell.costs for cell in again] == [cell.costs for cell in first]
    assert (tmp_path / "again/t/m.fp16.engine").read_bytes() == engine

    damaged = tmp_path / "cache/engines" / first[0].engine_id / "_engine"
    damaged.write_bytes(bytes(damaged.stat().st_size))
    assert [cell.builds for cell in run(reuse_engines=True).cells] == [1, 0]
    write_case(tmp_path / "m.onnx", LONGER)
    assert [cell.builds for cell in run(reuse_engines=True).cells] == [1, 1]


@pytest.mark.parametrize("target", DOUBLES, ids="-".join)
def test_a_dataset_takes_one_build_and_the_next_night_none(target, lab, tmp_path):
    write_case(tmp_path / "m.onnx", DYNAMIC)
    (tmp_path / "data").mkdir()
    for rows in (1, 2, 5):
        np.save(tmp_path / f"data/{rows}.npy", np.arange(3 * rows, dtype="f").reshape(rows, 3) - 1)
    write_matrix(lab.target(*target), inputs="data")
    for reused in (False, True):
        [cell] = run(timing=False, reuse_engines=True).cells
        assert (cell.status, cell.accuracy[0].samples, cell.engine_reused) == ("pass", 3, reused)
        assert (builds(lab), cell.timing_cache) == (1, "new")
    assert run(timing=False).cells[0].timing_cache == "reused"
    [entry] = tmp_path.glob("cache/timing-caches/*/data")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert run(timing=False).cells[0].timing_cache == "new"
    write_matrix(lab.target(*target, env={"OTHER": "software"}), inputs="data")
    [cell] = run(timing=False, reuse_engines=True).cells
    assert (cell.builds, cell.timing_cache) == (1, "new")


@pytest.mark.parametrize("target", DOUBLES, ids="-".join)
def test_a_slowdown_is_confirmed_against_the_accepted_engine_with_no_build(target, lab, tmp_path):
    write_matrix(lab.target(*target))
    run(samples=1)
    accept()
    write_case(tmp_path / "m.onnx", LONGER)
    result = run()
    assert [change.kind for change in result.comparison.changes] == ["slower"]
    assert (result.cells[0].paired[0].against, result.cells[0].paired[0].ratio) == ("accepted", 1.5)
    assert builds(lab) == 2


@pytest.mark.parametrize(("capability", "status"), [("75", "timeout"), ("86", "error")])
def test_a_timeout_on_a_gpu_that_is_too_new_is_a_lab_fault(capability, status, lab):
    target, said = lab.target("trtexec", "7.0.0", env={"CUDA_DOUBLE_SM": capability}), []
    with TargetRunner(target, timeout=0.001, say=said.append) as runner:
        cell = runner.measure(lab.case())
    assert cell.status == status
    assert ["warning" in line for line in said] == [True] * (status == "error")


def test_int8_is_compared_once_it_is_calibrated_and_not_run_on_a_nano(lab, tmp_path):
    np.save(tmp_path / "x.npy", np.linspace(-2, 3, 6, dtype="f").reshape(2, 3))
    target = lab.target("tensorrt", "8.2.1.8")
    write_matrix(target, precisions="int8")
    [cell] = run(timing=False).cells
    assert (cell.stage, [part.what for part in cell.unjudged]) == ("run", ["outputs"])
    write_matrix(target, precisions="int8", calibration="x.npy", keep_fp32=["n1"])
    [cell] = run(timing=False).cells
    assert (cell.status, cell.stage, cell.unjudged) == ("pass", "compare", ())
    case = lab.case(precisions=(cell.precision,))
    with TargetRunner(lab.target("trtexec", "8.2.1", module="nano")) as runner:
        cell = runner.measure(case)
    assert (cell.status, cell.message) == ("unavailable", "the Jetson Nano has no int8")
