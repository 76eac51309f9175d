"""What a dataset costs beside a bare loop, and what an unchanged night builds.

`python -m benchmarks.gate [SAMPLES [MODEL.onnx]]`. The model must take one 1x3x640x640 image.
1,000 samples need 5 GB of temporary disk.
"""

import copy
import json
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.processes import cost
from benchmarks.speed import CPU, RTX, RUN, toy_folder
from trtmatrix.history.store import Store

SHAPE = (1, 3, 640, 640)
CHANNELS = (3, 32, 64, 128, 128, 128, 84)  # about the arithmetic of a nano YOLO
STRIDES = (2, 2, 2, 1, 1, 1)

BARE = """
import glob, numpy, onnxruntime
options = onnxruntime.SessionOptions()  # two spinning pools would slow each other down
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
sides = [onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
         for path in ("model.onnx", "golden.onnx")]
name = sides[0].get_inputs()[0].name
for path in sorted(glob.glob("frames/*.npy")):
    feeds = {name: numpy.load(path)}
    for got, expected in zip(*(side.run(None, feeds) for side in sides)):
        assert numpy.allclose(got, expected, rtol=2e-3, atol=1e-3)
"""
# A child's peak memory starts from its parent's, so the harness reports its own.
HARNESS = """
import pathlib, re, trtmatrix
assert not trtmatrix.run(timing=False).exit_status
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
pathlib.Path("peak").write_text(peak)
"""


def backbone() -> onnx.ModelProto:
    rng, nodes, weights = np.random.default_rng(0), [], []
    for i, stride in enumerate(STRIDES):
        shape = (CHANNELS[i + 1], CHANNELS[i], 3, 3)
        weight = rng.normal(0, (2 / (9 * CHANNELS[i])) ** 0.5, shape).astype("f")
        weights.append(numpy_helper.from_array(weight, f"w{i}"))
        nodes += [
            helper.make_node(
                "Conv", [f"t{i}", f"w{i}"], [f"c{i}"], strides=[stride] * 2, pads=[1] * 4
            ),
            helper.make_node("Relu", [f"c{i}"], [f"t{i + 1}"]),
        ]
    image = helper.make_tensor_value_info("t0", TensorProto.FLOAT, SHAPE)
    head = helper.make_tensor_value_info(f"t{len(STRIDES)}", TensorProto.FLOAT, (1, 84, 80, 80))
    graph = helper.make_graph(nodes, "backbone", [image], [head], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def golden(model: onnx.ModelProto) -> onnx.ModelProto:
    """With one layer's weights changed a little, since equal outputs are quicker to compare."""
    other = copy.deepcopy(model)
    floats = [each for each in other.graph.initializer if each.data_type == TensorProto.FLOAT]
    weights = max(floats, key=lambda each: math.prod(each.dims))
    changed = numpy_helper.to_array(weights) * np.float32(1 + 1e-5)
    weights.CopyFrom(numpy_helper.from_array(changed, weights.name))
    return other


def dataset(folder: Path, count: int, model: onnx.ModelProto) -> None:
    onnx.save(model, folder / "model.onnx")
    onnx.save(golden(model), folder / "golden.onnx")
    (folder / "frames").mkdir()
    for number in range(count):
        frame = np.random.default_rng(number).random(SHAPE, np.float32)
        np.save(folder / f"frames/{number:05}.npy", frame)
    entry = {"path": "model.onnx", "inputs": "frames", "reference": "golden.onnx"}
    (folder / "matrix.yaml").write_text(json.dumps({"models": [entry], "targets": {"cpu": CPU}}))

    # Each run is held against the bare loops before and after it, since the machine's speed drifts.
    bare = [sys.executable, "-c", BARE]
    after = cost(bare, folder).seconds
    print(f"{count:,} samples of 3x640x640, beside a bare loop over both sides:")
    for night in ("first night", "second night"):
        seconds = cost([sys.executable, "-c", HARNESS], folder).seconds
        before, after = after, cost(bare, folder).seconds
        [cell] = Store(folder / "results").open().cells
        assert cell.accuracy[0].samples == count
        print(
            f"  {night}: {seconds:.1f} s, between loops of {before:.1f} and {after:.1f} s: "
            f"{2 * seconds / (before + after):.2f} times (at most 1.3); "
            f"{int((folder / 'peak').read_text()) / 1024:.0f} MB (under 500); "
            f"{cell.builds} build (1)",
            flush=True,
        )
    shutil.rmtree(folder / "frames")


def unchanged_night(root: Path) -> None:
    empty_cache = {"TRTMATRIX_CACHE": str(root / "rtx-cache")}
    folder = toy_folder(root, 50, {"engine": "tensorrt-rtx", "pip": RTX, "env": empty_cache})
    for night in ("first night", "unchanged night (target: 0 builds)"):
        seconds = cost([*RUN, "--reuse-engines"], folder).seconds
        builds = sum(cell.builds for cell in Store(folder / "results").open().cells)
        print(f"50 models on TensorRT-RTX, {night}: {builds} builds, {seconds:.1f} s")


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    count, *model = sys.argv[1:] or ["1000"]
    with tempfile.TemporaryDirectory() as name:
        unchanged_night(Path(name))
        os.environ["TRTMATRIX_CACHE"] = f"{name}/cache"
        os.environ.pop("OMP_NUM_THREADS", None)  # only trtmatrix would obey it
        dataset(Path(name), int(count), onnx.load(model[0]) if model else backbone())


if __name__ == "__main__":
    main()
