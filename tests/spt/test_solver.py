"""Which solver makes the superpoints, given what is installed, asked for and recorded."""

import pytest

from torch_nagsample.spt._solver import CUT_PURSUIT, OURS, RECORD, Solver

STOCK = {"datamodule_hyper_parameters": {"pre_transform": [{"transform": "CutPursuitPartition"}]}}
LEARNED = {"datamodule_hyper_parameters": {"pre_transform": [{"transform": "PretrainedCNN"}]}}


@pytest.mark.parametrize(
    ("has_cut_pursuit", "asked", "checkpoint", "expected"),
    [
        (True, None, STOCK, CUT_PURSUIT),
        (True, None, {RECORD: OURS}, OURS),
        (True, CUT_PURSUIT, {RECORD: OURS}, CUT_PURSUIT),
        (True, OURS, STOCK, OURS),
        (False, OURS, STOCK, OURS),
        (False, None, LEARNED, OURS),
        (False, None, {RECORD: None}, OURS),
    ],
)
def test_the_users_word_comes_before_the_checkpoints(has_cut_pursuit, asked, checkpoint, expected):
    solver = Solver(has_cut_pursuit)
    if asked:
        solver.ask_for(asked)
    solver.follow(checkpoint)
    assert solver.name == expected


@pytest.mark.parametrize("checkpoint", [STOCK, {}, {RECORD: CUT_PURSUIT}])
def test_a_missing_solver_is_not_replaced_unasked(checkpoint):
    with pytest.raises(RuntimeError, match=r"(?s)of cut-pursuit.*pip install.*pass --partition"):
        Solver(has_cut_pursuit=False).follow(checkpoint)


def test_a_missing_solver_cannot_be_asked_for():
    with pytest.raises(RuntimeError, match="cut-pursuit cannot be imported"):
        Solver(has_cut_pursuit=False).ask_for(CUT_PURSUIT)


def test_the_solver_does_not_change_under_lists_that_were_built():
    solver = Solver(has_cut_pursuit=True)
    solver.is_in_use = True
    with pytest.raises(RuntimeError, match="transforms were built for cut-pursuit"):
        solver.follow({RECORD: OURS})
    assert solver.follow({RECORD: OURS}, can_remake_lists=True) and solver.name == OURS
