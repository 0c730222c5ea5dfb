from typing import ClassVar, Literal

import numba
import numpy as np
import pytest

from cloudenvs import InputError
from cloudenvs.engine.definition import ObservableState
from cloudenvs.jit import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int64Array,
    State,
    array_field,
    get_state_row,
    shared_field,
)
from cloudenvs.jit.cache import compile_entry_point
from cloudenvs.jit.extensions.state_type import StateType
from cloudenvs.validation import Config


class Settings(Config):
    mode: Literal["add", "multiply"] = "add"
    amount: float = 3.0


class Grid(State):
    config: Settings
    offsets: Int64Array = shared_field(1)
    total: float
    touched: BoolArray = array_field("rows")
    cells: Float64Array = array_field("rows", "columns")

    def apply_operation(self, value):
        return value + self.config.amount if self.config.mode == "add" else value * self.config.amount


def fill_grid(grids, index):
    grid = get_state_row(grids, index)
    for row in range(len(grid.cells)):
        grid.touched[row] = True
        for column in range(grid.cells.shape[1]):
            grid.cells[row, column] = grid.apply_operation(grid.offsets[row] + column)
    grid.total = grid.cells.sum()


@pytest.mark.parametrize(
    ("mode", "expected"), [("add", [[13, 14], [23, 24]]), ("multiply", [[30, 33], [60, 63]])]
)
def test_python_reads_what_a_kernel_wrote_and_other_rows_stay_zero(mode, expected):
    grids = Grid.allocate(3, {"rows": 2, "columns": 2}, {"config": Settings(mode=mode), "offsets": [10, 20]})
    compile_entry_point("grid", fill_grid, Grid, int).call(grids, 1)
    assert grids.get_row(1).cells.tolist() == expected
    assert grids.get_row(1).total == np.sum(expected)
    assert grids.get_row(1).touched.all()
    assert not grids.rows[[0, 2]].any()


def write_observable_state(state):
    state.done = True


def read_hidden_state(state):
    return state.seed


@pytest.mark.parametrize("function", [write_observable_state, read_hidden_state])
def test_a_policy_can_neither_write_the_observable_state_nor_read_hidden_fields(function):
    with pytest.raises(numba.TypingError, match=r"done|seed"):
        compile_entry_point("write_observable_state", function, ObservableState)


class Pairs(State):
    pairs: Float64Array = array_field("rows", 2)


class UnsignedPairs(Pairs):
    allows_negative_indices: ClassVar[bool] = False


def read_last_column(cls, row):
    state = cls.allocate(1, {"rows": 3}, {})
    state.pairs[:] = [[1, 2], [3, 4], [5, 6]]
    checked = numba.njit(boundscheck=True)(lambda state, row: state.pairs[row, 1])
    return checked.compile((StateType(cls), numba.int64))(state, row)


def test_a_state_may_disallow_negative_indices():
    assert read_last_column(Pairs, -1) == read_last_column(UnsignedPairs, 2) == 6
    with pytest.raises(IndexError):
        read_last_column(UnsignedPairs, -1)


def test_an_allocation_past_the_limit_is_rejected():
    with pytest.raises(InputError, match="limit is 16 GiB"):
        Grid.allocate(10**6, {"rows": 10**4, "columns": 10**4}, {"config": Settings(), "offsets": [0]})


class Vectors(State):
    flags: BoolArray = array_field(3)
    shared: Float32Array = shared_field(1)
    own: Float32Array = array_field(16)


def test_float32_arrays_start_on_a_cache_line():
    for _ in range(8):
        state = Vectors.allocate(1, {}, {"shared": np.ones(16)})
        assert state.shared.ctypes.data % 64 == state.own.ctypes.data % 64 == 0


class Counter(State):
    count: int

    def print_and_raise(self):
        print("counted", self.count)
        raise ValueError("no more")


def test_a_called_kernel_can_print_and_raise(capsys):
    with pytest.raises(ValueError, match="no more"):
        compile_entry_point("print_and_raise", lambda state: state.print_and_raise(), Counter).call(
            Counter.allocate(1, {}, {})
        )
    assert capsys.readouterr().out == "counted 0\n"
