import os
import statistics
import struct
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.agent import protocol
from trtmatrix.agent.log_excerpt import MAX_KEPT, Excerpt
from trtmatrix.agent.protocol import MAGIC, Channel, Closed, Decoder, Frame, Garbled, Silent, encode
from trtmatrix.agent.timing import median
from trtmatrix.errors import LabFaultError
from trtmatrix.targets.replies import Answer, checked, output_arrays

quick = settings(derandomize=True, max_examples=100, deadline=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
frames = st.builds(Frame, st.fixed_dictionaries({"kind": st.text(), "n": st.text()}), st.binary())


def decode(data, step=2**20):
    decoder, found = Decoder(), []
    for start in range(0, len(data), step):
        decoder.feed(data[start : start + step])
        found += iter(decoder.next_frame, None)
    return found


@quick
@given(st.text(), st.lists(frames, max_size=4), st.integers(1, 40))
def test_frames_survive_a_banner_and_any_chunking(banner, sent, step):
    data = banner.encode() + b"".join(encode(f.header, len(f.body)) + f.body for f in sent)
    assert decode(data, step) == sent


def large_and_small_frames():
    sizes = [2**16, 2**16 + 1, 3, 3 * 2**20 + 7, 2**17, 0]
    return [Frame({"kind": str(size)}, os.urandom(size)) for size in sizes]


@pytest.mark.parametrize("step", [997, 2**16, 2**24])
def test_large_frames_survive_any_chunking(step):
    sent = large_and_small_frames()
    assert decode(b"".join(encode(f.header, len(f.body)) + f.body for f in sent), step) == sent


def test_large_frames_come_through_a_pipe_as_bytes_and_half_of_one_does_not():
    read_fd, write_fd = os.pipe()
    channel, sent = Channel(read_fd, write_fd, patience=20), large_and_small_frames()

    def send():
        for frame in sent:
            channel.send(*frame)
        channel.write(encode({"kind": "cut off"}, 2**20) + bytes(2**19))
        os.close(write_fd)

    sender = threading.Thread(target=send)
    sender.start()
    received = [channel.receive() for _ in sent]
    assert received == sent
    assert {type(frame.body) for frame in received} == {bytes}  # ctypes takes no other kind
    with pytest.raises(Closed):
        channel.receive()
    assert channel.decoder.midway
    sender.join()
    os.close(read_fd)


@pytest.mark.parametrize(
    "data",
    [
        encode({"kind": "a"}) + b"Broadcast message from root",
        struct.pack(">4sIQ", MAGIC, 2, 2**60),
        struct.pack(">4sIQ", MAGIC, 2**31, 0),
        struct.pack(">4sIQ", MAGIC, 2, 0) + b"[]",
        struct.pack(">4sIQ", MAGIC, 2, 0) + b"\xff\xfe",
        struct.pack(">4sIQ", MAGIC, 200_000, 0) + b"[" * 200_000,
        b"y\n" * protocol.MAX_BANNER,
    ],
    ids=["stray", "body", "header", "list", "bytes", "nested", "endless"],
)
def test_damage_and_excess_are_refused(data):
    with pytest.raises(Garbled):
        decode(data)


def test_no_read_or_write_waits_for_ever():
    (our_read, their_write), (their_read, our_write) = os.pipe(), os.pipe()
    channel = Channel(our_read, our_write, patience=0.05)
    with pytest.raises(Silent):
        channel.receive()
    with pytest.raises(Silent):
        channel.send({"kind": "a"}, bytes(2**21))
    for fd in (their_write, their_read):
        os.close(fd)
    with pytest.raises(Closed):
        channel.receive()
    with pytest.raises(Closed):
        channel.send({"kind": "a"})
    for fd in (our_read, our_write):
        os.close(fd)


@quick
@given(st.sampled_from(sorted(Answer.model_fields)), values)
def test_an_answer_with_any_field_damaged_is_typed_or_a_lab_fault(name, value):
    try:
        answer = checked(Answer, Frame({"kind": "pass", "stage": "run", name: value}, b""))
    except LabFaultError as fault:
        assert "damaged answer" in str(fault)
    else:
        assert Answer.model_validate(answer.model_dump()) == answer


@pytest.mark.parametrize(
    "output",
    [["y", "object", [1], 8], ["y", "float32", [3], 8], ["y", "f4,O", [1], 8], ["y", "x", [], 8]],
)
def test_an_output_that_is_not_plain_numbers_is_a_lab_fault(output):
    answer = checked(Answer, Frame({"kind": "pass", "stage": "run", "outputs": [output]}, b""))
    with pytest.raises(LabFaultError, match="output 'y'"):
        output_arrays(answer, bytes(8))


@pytest.mark.parametrize("samples", [[3.0], [4.0, 1.0], [9.0, 1.0, 2.0], [1.0, 9.0, 4.0, 2.0]])
def test_the_agents_median_is_the_usual_one(samples):
    assert median(samples) == statistics.median(samples)


def test_an_excerpt_keeps_both_ends_of_a_flood():
    excerpt = Excerpt()
    for data in (b"first", *[bytes(2**16)] * 100, b"last"):
        excerpt.add(data)
    text = excerpt.text()
    assert (text[:5], text[-4:]) == ("first", "last")
    assert f"{excerpt.total - MAX_KEPT} bytes left out" in text
