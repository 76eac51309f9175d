"""Small models that run several in one request get the cells that they would get alone."""

import json
import subprocess
import sys

import numpy as np
import psutil
import pytest

from tests.support.unruly_engine import Unruly, wait_until, write_model
from trtmatrix.agent.protocol import Frame
from trtmatrix.api.run import run
from trtmatrix.cases.discovery import case_for
from trtmatrix.errors import InputError, LabFaultError
from trtmatrix.running import batches
from trtmatrix.running.target_runner import TargetRunner
from trtmatrix.targets.connection import Connection
from trtmatrix.targets.early_start import EarlySessions
from trtmatrix.targets.replies import batch_answers


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """The kinds of the requests that agents get. A batch has four jobs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "SIZE", 4)
    kinds, send = [], Connection.send

    def noted(self, header, body=b""):
        kinds.append(header["kind"])
        send(self, header, body)

    monkeypatch.setattr(Connection, "send", noted)
    return kinds


def measured(unruly, orders, *, batched=True, before_each=lambda case: None, **options):
    cases = [case_for(unruly.model(order, f"{n:02}")) for n, order in enumerate(orders)]
    with TargetRunner(unruly.target(), **options) as runner:
        runner.facts()
        if batched:
            runner.expect(cases)
        return [before_each(case) or runner.measure(case) for case in cases]


def run_folder(**model):
    matrix = {"models": [{"path": "m"} | model], "targets": {"cpu": {"engine": "onnxruntime"}}}
    with open("matrix.yaml", "w") as file:
        json.dump(matrix, file)
    return run(timing=False).cells


def test_each_of_many_tiny_models_gets_its_own_result(tmp_path, requests):
    for number in range(12):
        body = "y = Sub(x, x)" if number % 3 else "y = Neg(x)"
        write_model(tmp_path / f"m/{number:02}.onnx", f"(float[4] x) => (float[4] y) {{ {body} }}")
    cells = run_folder()
    assert [bool(cell.findings) for cell in cells] == [False, True, True] * 4
    assert all(cell.builds == 1 and cell.seconds >= cell.costs.build_s - 1e-4 for cell in cells)
    assert requests.count("batch") >= 3 and "job" not in requests


def test_large_models_and_reruns_go_between_the_batches(tmp_path, requests):
    for number in range(13):
        size, op = 2**15 if number == 5 else 4, "Unheard" if number == 2 else "Neg"
        graph = f"(float[{size}] x) => (float[{size}] y) {{ y = {op}(x) }}"
        write_model(tmp_path / f"m/{number:02}.onnx", graph)
    cells = run_folder()
    assert [n for n, cell in enumerate(cells) if cell.status != "pass"] == [2]
    assert "Unheard" in cells[2].message and len(cells[2].attempts) == 1
    assert requests.count("job") == 2


@pytest.mark.parametrize(("samples", "jobs"), [(1, 0), (2, 4)])
def test_a_dataset_is_batched_only_if_it_has_one_sample(tmp_path, requests, samples, jobs):
    (tmp_path / "data").mkdir()
    for number in range(samples):
        np.save(tmp_path / f"data/{number}.npy", np.arange(-4, 12, dtype="f") - number)
    for number, op in enumerate(("Abs", "Sqrt", "Neg", "Relu")):
        graph = f"(float[16] x) => (float[16] y) {{ y = {op}(x) }}"
        write_model(tmp_path / f"m/{number}.onnx", graph)
    cells = run_folder(inputs="data")
    assert [len(cell.findings) for cell in cells] == [0, 1, 0, 0]
    assert requests.count("job") == jobs


def test_what_a_made_up_sample_does_is_not_blamed_on_the_users_data(tmp_path, requests):
    np.save(tmp_path / "x.npy", np.arange(16, dtype="f")[None])
    unruly, graph = Unruly(tmp_path), "(float[1,16] x) => (float[1,16] y) { y = Relu(x) }"
    for order in ("unless-sorted-abort", "unless-sorted-prints", "abort", "prints"):
        write_model(tmp_path / f"m/{order}.onnx", graph, doc=f"<<{order}>>")
    targets = {"t": {"engine": "onnxruntime", "env": unruly.env}}
    (tmp_path / "matrix.yaml").write_text(json.dumps({"models": ["m"], "targets": targets}))
    cells = run(inputs="x.npy", timing=False).to_json()["cells"]
    assert "batch" in requests
    assert [(c["model"], c["status"], bool(c["log"])) for c in cells] == [
        ("abort", "crash", True),
        ("prints", "pass", True),
        ("unless-sorted-abort", "pass", False),
        ("unless-sorted-prints", "pass", False),
    ]


def test_every_outcome_and_log_belongs_to_its_own_model(tmp_path, requests):
    odd = ["prints", "abort", "prints-and-waits", "abort-once", "run-fails", "wrong", "oom-once"]
    odd += ["run-aborts-once"]
    orders = [order for each in odd for order in ("fine", each, "fine")]
    outcomes = []
    for batched in (True, False):
        (tmp_path / str(batched)).mkdir()
        unruly = Unruly(tmp_path / str(batched))
        cells = measured(unruly, orders, batched=batched)
        outcomes.append([(c.status, c.stage, c.message, c.log, c.attempts) for c in cells])
        loads = [entry[0] for entry in unruly.entries("load")].count("fine")
        # A crash takes the answers of its batch with it, and those jobs run again.
        assert 2 * len(odd) <= loads <= 2 * len(odd) + batched * 3 * (batches.SIZE - 1)
        assert not unruly.survivors()
    assert outcomes[0] == outcomes[1]
    assert [log for _, _, _, log, _ in outcomes[0][:3]] == ["", "a warning\n", ""]
    assert [attempt.stage for attempt in outcomes[0][-2][-1]] == ["run"]
    assert "batch" in requests


def test_each_job_of_a_batch_has_the_whole_timeout(tmp_path, requests):
    orders = ["waits", "waits", "waits", "hang", "fine"]
    cells = measured(Unruly(tmp_path), orders, timeout=1)
    assert [cell.status for cell in cells] == ["pass", "pass", "pass", "timeout", "pass"]
    assert [cell.seconds > 0.4 for cell in cells[:4]] == [True] * 4


def test_a_job_that_hangs_after_others_is_placed_in_its_own_stage(tmp_path, requests):
    cells = measured(Unruly(tmp_path), ["fine", "fine", "hang", "fine"], timeout=1)
    assert [cell.status for cell in cells] == ["pass", "pass", "timeout", "pass"]
    assert cells[2].stage == "parse"


def test_a_lost_agent_is_reported_and_its_batch_runs_again(tmp_path, requests):
    said, orders = [], ["fine", "kills-agent-once", *["fine"] * 14]
    cells = measured(Unruly(tmp_path), orders, say=said.append)
    assert {cell.status for cell in cells} == {"pass"}
    assert len(said) == 1 and "lab fault" in said[0]
    assert requests.count("batch") >= 3


def test_a_model_that_always_ends_the_agent_is_the_only_lab_fault(tmp_path, requests, monkeypatch):
    monkeypatch.setattr("trtmatrix.running.target_runner.PAUSES", ())
    cells = measured(Unruly(tmp_path), ["fine", "kills-agent", "fine", "fine"])
    assert [cell.status for cell in cells] == ["pass", "error", "pass", "pass"]


@pytest.mark.parametrize("rewritten", [2, 11], ids=["after its job was sent", "before"])
@pytest.mark.parametrize("settled_after", [-1, 3600], ids=["old files", "fresh files"])
def test_a_rewritten_file_gets_no_result(tmp_path, requests, monkeypatch, rewritten, settled_after):
    monkeypatch.setattr("trtmatrix.cases.digests._SETTLED_SECONDS", settled_after)
    unruly = Unruly(tmp_path)

    def rewrite(case):
        if case.model.name == "01":
            unruly.model("other", f"{rewritten:02}")

    cells = measured(unruly, ["fine"] * 13, before_each=rewrite)
    assert [n for n, cell in enumerate(cells) if cell.status != "pass"] == [rewritten]
    assert "changed or removed" in cells[rewritten].message


@pytest.mark.parametrize("listed", [[], [[{"kind": "left_out"}, 0]] * 3, [["text", 0]], None])
def test_a_damaged_list_of_answers_is_a_lab_fault(listed):
    with pytest.raises(LabFaultError, match="damaged answer"):
        batch_answers(Frame({"kind": "answers", "frames": listed}, b""), 2)


def test_an_agent_that_started_early_ends_when_a_model_is_refused(tmp_path, requests):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/empty.onnx").touch()
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(InputError, match="empty"):
        run_folder()
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture
def opened_at_once(monkeypatch):
    """An agent that starts early is ready before the first model is read."""
    enter = EarlySessions.__enter__

    def waiting(self):
        enter(self)
        wait_until(lambda: all(map(self.is_open, self._targets)))
        return self

    monkeypatch.setattr(EarlySessions, "__enter__", waiting)


def unruly_folder(tmp_path, orders, **options):
    unruly = Unruly(tmp_path)
    for number, order in enumerate(orders):
        unruly.model(order, f"m/{number:02}")
    matrix = {"models": ["m"], "targets": {"t": {"engine": "onnxruntime", "env": unruly.env}}}
    (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
    return unruly, run(timing=False, **options).to_json()["cells"]


def test_jobs_that_start_while_models_are_read_run_once(tmp_path, requests, opened_at_once):
    # The three slow jobs end their batch early, and those that were sent after it are sent again.
    orders = [*["waits"] * 3, "fine", "prints", *["fine"] * 9]
    unruly, cells = unruly_folder(tmp_path, orders)
    agent = unruly.entries("load")[0][2]
    assert [order for order, _, parent in unruly.entries("load") if parent == agent] == orders
    assert [cell["log"] for cell in cells] == ["a warning\n" * (o == "prints") for o in orders]
    assert requests.count("extend_batch") == 3


def test_a_model_that_is_not_selected_is_not_run_ahead(tmp_path, requests, opened_at_once):
    unruly, cells = unruly_folder(tmp_path, ["other"] * 10 + ["fine"] * 5, only="1*")
    assert len(cells) == 5 and "other" not in {entry[0] for entry in unruly.entries("load")}


def test_agents_start_before_the_large_libraries_are_imported():
    code = "import sys, trtmatrix.api.run; print({'numpy', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
