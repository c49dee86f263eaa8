"""Pictures, against offsets that NumPy finds by padding, reshaping and transposing."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from rt_types.layout.render.picture import Room, drawings
from rt_types.layout.render.svg import to_svg
from rt_types.layout.xla.shapes import figures_of, parse_shape


def panels(text, room):
    [(_, _, array)] = figures_of(parse_shape(text))
    return [drawing(room) for drawing in drawings(array)]


def storage(rows, columns, height, width):
    """The row-major number of the element in each slot, or -1."""
    numbers = np.arange(rows * columns).reshape(rows, columns)
    padded = np.pad(numbers, [(0, -rows % height), (0, -columns % width)], constant_values=-1)
    return padded.reshape(-1, height, padded.shape[1] // width, width).swapaxes(1, 2).ravel()


def shown(panel):
    for row, cells in zip(panel.row_labels, panel.cells, strict=True):
        for column, cell in zip(panel.column_labels, cells, strict=True):
            if cell:
                yield row, column, cell


@pytest.mark.parametrize("room", [Room(1, 1), Room(5, 4), Room(16, 16)])
@pytest.mark.parametrize("sizes", [(3, 5, 2, 2), (20, 300, 8, 128), (33, 7, 3, 5), (1, 1, 4, 4)])
def test_each_cell_matches_the_storage(sizes, room):
    rows, columns, height, width = sizes
    slots = storage(*sizes)
    shape = f"f32[{rows},{columns}]{{1,0:T({height},{width})}}"
    offsets, *overview, memory = panels(shape, room)
    for row, column, cell in shown(offsets):
        if int(row) < rows and int(column) < columns:
            assert slots[int(cell.text)] == int(row) * columns + int(column)
            assert cell.tile == int(cell.text) // (height * width)
        else:
            assert cell.text is None
    for row, column, cell in shown(memory):
        number = slots[int(row) + int(column)]
        assert cell.text == (None if number < 0 else f"{number // columns},{number % columns}")
    for row, column, cell in (each for panel in overview for each in shown(panel)):
        first = int(row.split(":")[0]) * columns + int(column.split(":")[0])
        assert slots[int(cell.text.split()[0])] == first
    for panel in (offsets, *overview, memory):
        assert len(panel.row_labels) <= max(room.rows, 2)
        assert len(panel.column_labels) <= max(room.columns, 2)


def test_a_high_rank_shows_its_first_and_last_planes():
    numbers = np.arange(120).reshape(5, 2, 4, 3).transpose(1, 3, 2, 0)
    first, last, _ = panels("s8[2,3,4,5]{1,2,0,3}", Room(9, 9))
    for panel, name, plane in (first, "[0,:,:,0]", 0), (last, "[1,:,:,4]", -1):
        assert name in panel.title
        cells = [[int(cell.text) for cell in row] for row in panel.cells]
        assert cells == numbers[plane, :, :, plane].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "f32[]",
        "f32[0,3]",
        "f32[?,<=3]",
        "f32[<=3,5]{1,0:T(*,4)}",
        "token[]",
        "f32[4]sparse{2}",
        "bf16[1048576,1048576]{1,0:T(8,128)(2,1)}",
        f"u1[{','.join('2' * 40)}]",
        "(f32[2], (), (s8[3], token[]), u4[9]{0:E(4)}, f32[1], f32[1])",
    ],
)
def test_the_svg_is_well_formed_small_and_self_contained(text):
    shape = parse_shape(text)
    svg = to_svg(str(shape), figures_of(shape))
    root = ElementTree.fromstring(svg)
    assert root.find("{*}title").text == str(shape)
    assert len(svg) < 100_000
    assert int(root.get("width")) <= 900
    assert not re.search(r"href|<style|<script| id=", svg)
