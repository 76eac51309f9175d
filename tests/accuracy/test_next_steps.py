"""What `accuracy` says where the number format is not to blame."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.onnxtext import model_of
from trtmatrix.api.accuracy import accuracy
from trtmatrix.reports.accuracy import accuracy_lines

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.random((2, 3, 4, 4), np.float32)
KERNEL = RANDOM.normal(size=(3, 3, 3, 3)).astype(np.float32)
TWO_HEADS = """(float[2,3,4,4] x) => (float[2,3,2,2] a, float[2,3,2,2] b) {
    a = Conv(x, w)  b = Relu(a) }"""


def saved(text, **weights):
    onnx.save(model_of(text, 13, **weights), "m.onnx")
    return "m.onnx"


def outputs_for(**feeds):
    session = onnxruntime.InferenceSession("m.onnx")
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def judged(feeds, outputs):
    np.savez("in.npz", **feeds)
    np.savez("out.npz", **outputs)
    return accuracy("m.onnx", precision="fp32", inputs="in.npz", reference="out.npz")


@pytest.mark.parametrize(
    ("fed", "words"),
    [
        (IMAGE[:, ::-1].copy(), "RGB and BGR swapped"),
        (IMAGE * 255, "division by 255 is missing"),
        (IMAGE.transpose(0, 2, 3, 1).reshape(IMAGE.shape), "channels last"),
    ],
)
def test_a_wrongly_prepared_image_is_recognised(fed, words):
    saved(TWO_HEADS, w=KERNEL)
    result = judged({"x": IMAGE}, outputs_for(x=fed))
    assert result.status == "fail"
    assert words in result.mistake
    assert words in " ".join(" ".join(accuracy_lines(result)).split())


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda a, b: (b, a), "'a' and 'b' are swapped"),
        (lambda a, b: (a * [[[[1]]], [[[0]]]], b * [[[[1]]], [[[0]]]]), "only the first sample"),
        (lambda a, b: (a * 0, b * 0), "never written"),
        (lambda a, b: (a + 1, b), None),
    ],
)
def test_wrongly_read_outputs_are_recognised(read, words):
    saved(TWO_HEADS, w=KERNEL)
    result = judged({"x": IMAGE}, dict(zip("ab", read(**outputs_for(x=IMAGE)), strict=True)))
    assert words in result.mistake if words else result.mistake is None


def test_int64_written_where_the_engine_reads_int32():
    saved("(int64[1,4] i) => (float[1,4] y) { y = Gather(t, i) }", t=KERNEL.ravel())
    result = judged({"i": np.array([[5, 6, 7, 8]])}, outputs_for(i=np.array([[5, 0, 6, 0]])))
    assert result.mistake == "'i' is written as int64, and the engine reads int32"


def test_tf32_keeps_eleven_bits():
    saved("(float[1,2] x) => (float[1,1] y) { y = MatMul(x, w) }", w=np.ones((2, 1), np.float32))
    for low_bit, status in ((2.0**-10, "pass"), (2.0**-12, "fail")):
        np.savez("in.npz", x=np.array([[1 + low_bit, -1]], np.float32))
        result = accuracy("m.onnx", precision="fp32", inputs="in.npz")
        assert result.status == status
        assert any("--noTF32" in note for note in result.notes) == (status == "fail")
        assert any("Xavier's, has no TF32" in note for note in result.notes) == (status == "fail")
        assert "contiguous" in "".join(
            result.next_steps
        )  # rounding explains no plainly wrong output


def test_a_pass_lists_the_traps_of_that_version_and_the_next_steps():
    model = saved("(float[N,9] x) => (int64[N,1] y) { y = ArgMax<axis=1>(x) }")
    old, every = accuracy(model, trt="8.5"), accuracy(model)
    assert [(trap.rule, trap.versions) for trap in old.traps] == [
        ("int64-binding-narrowed", ("8.5",))
    ]
    assert every.traps[0].rule == "int64-binding"
    steps = " ".join(old.next_steps)
    assert "'x' (Nx9)" in steps
    assert "only some sizes" in steps
    assert "BGR" not in steps


@pytest.mark.parametrize(("second", "is_said"), [("float[1,4]", True), ("float[1,1]", False)])
def test_inputs_that_can_be_swapped_unnoticed_are_named_first(second, is_said):
    model = saved(f"(float[1,4] a, {second} b) => (float[1,4] y) {{ y = Sub(a, b) }}")
    assert accuracy(model, precision="fp32").next_steps[0].startswith("'a', 'b' are") is is_said
