"""A run lists a version's traps, and leaves advice on the user's own program to `check`."""

import pytest

from tests.support.reported import store_run
from trtmatrix.api.report import report
from trtmatrix.cells import Blocker, Cell, Evidence, Status
from trtmatrix.reports.reasons import reason_lines


@pytest.mark.parametrize(
    ("rule", "is_listed"), [("nearest-resize-shifted", True), ("channels-last-input", False)]
)
def test_only_a_trap_is_listed_as_one(tmp_path, rule, is_listed):
    cell = Cell(
        model="m",
        target="t",
        status=Status.PASS,
        evidence=Evidence.PREDICTED,
        warnings=(Blocker(None, None, "something", rule=rule),),
    )
    assert ("Possible traps" in "\n".join(reason_lines([cell], {}, 100))) is is_listed
    store_run(tmp_path, [cell])
    page = report(results=tmp_path, format="html").text
    assert page.count("(may have a trap)") == 1 + is_listed  # the legend has one
