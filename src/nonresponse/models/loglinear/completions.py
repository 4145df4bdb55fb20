"""The cells that each profile could belong to, as a graph of partial sums that profiles share.

A profile with a hole on an axis is the sum of its children, which fill that hole with each level in turn. Only the
sums that some profile needs are made. So a pass costs no more than the table with a "missing" level on every axis,
and no more than listing each profile's cells, whichever is less.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nonresponse.core.compiled import Array, Ints, kernel
from nonresponse.errors import LimitError
from nonresponse.models.loglinear.counts import strides
from nonresponse.models.loglinear.matrices import indicators

MAX_LINKS = 2**25


@dataclass(frozen=True)
class Completions:
    """Nodes are the `cells` that some profile reaches (one column of codes each), followed by the sums.

    Each stage has a row of children for each of its sums, all of them earlier nodes. `nodes` has each profile's.
    """

    cells: Ints
    stages: list[Ints]
    nodes: Ints

    @classmethod
    def of(cls, codes: Ints, shape: tuple[int, ...]) -> "Completions":
        """`codes` has a column for each distinct profile, holding an axis's size where that axis is missing."""
        padded = [size + 1 for size in shape]
        steps, space = strides(padded), int(np.prod(padded))
        keys: Ints = steps @ codes
        links, splits = 0, []
        # Going down: fill the holes of one axis at a time, and merge the children that coincide.
        for axis in np.flatnonzero(codes.max(axis=1) == shape).tolist():
            size, step = shape[axis], steps[axis]
            is_open = keys % (step * (size + 1)) >= step * size
            _check_links(links := links + size * int(is_open.sum()))
            children = keys[is_open, None] - step * np.arange(size, 0, -1)
            keys, position = _distinct(np.append(keys[~is_open], children), space)
            splits.append((is_open, position, size))
        # Coming back up: number the cells, and then the sums that each axis's holes need.
        nodes, count, stages = np.arange(len(keys), dtype=np.uint32), len(keys), []
        for is_open, position, size in reversed(splits):
            closed, children = np.split(nodes[position], [len(is_open) - is_open.sum()])
            stages.append(children.reshape(-1, size))
            nodes = np.empty(len(is_open), dtype=np.uint32)
            nodes[~is_open], nodes[is_open] = closed, count + np.arange(len(stages[-1]))
            count += len(stages[-1])
        cells = np.empty((len(shape), len(keys)), dtype=np.min_scalar_type(-max(shape)))
        for axis, size in enumerate(padded):
            cells[axis] = keys // steps[axis] % size
        return cls(cells, stages, nodes)

    @property
    def size(self) -> int:
        return self.cells.shape[1] + sum(map(len, self.stages))

    def gather(self, of_cells: Array) -> Array:
        """For each profile, the sum of a value over its cells."""
        values, start = np.empty(self.size), len(of_cells)
        values[:start] = of_cells
        for children in self.stages:
            _sum_children(children, start, values)
            start += len(children)
        return values.take(self.nodes)

    def scatter(self, of_profiles: Array) -> Array:
        """For each cell, the sum of a value over the profiles that could belong to it."""
        values, start = np.zeros(self.size), self.size
        _place(self.nodes, of_profiles, values)
        for children in reversed(self.stages):
            start -= len(children)
            _pass_down(children, start, values)
        return values[:start]

    def incidence(self) -> sparse.csr_array:
        """The matrix that `gather` multiplies by."""
        _check_links(int(self.gather(np.ones(self.cells.shape[1])).sum()))
        reach = sparse.eye_array(self.cells.shape[1], format="csr")
        for children in self.stages:
            reach = sparse.vstack([reach, indicators(children, reach.shape[0]) @ reach], format="csr")
        return reach[self.nodes]


def _check_links(count: int) -> None:
    if count > MAX_LINKS:
        raise LimitError(
            f"The incomplete rows can be completed in more than {MAX_LINKS:,} ways, which is the limit. "
            "Use fewer variables or levels."
        )


def _distinct(keys: Ints, space: int) -> tuple[Ints, Ints]:
    """`np.unique` with the inverse, which needs no sort when the keys fill much of their `space`."""
    if space > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(space, dtype=bool)
    present[keys] = True
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]


@kernel
def _sum_children(children: Ints, start: int, values: Array) -> None:
    for node in range(children.shape[0]):
        total = 0.0
        for level in range(children.shape[1]):
            total += values[children[node, level]]
        values[start + node] = total


@kernel
def _place(nodes: Ints, given: Array, values: Array) -> None:
    for i in range(len(nodes)):
        values[nodes[i]] = given[i]


@kernel
def _pass_down(children: Ints, start: int, values: Array) -> None:
    for node in range(children.shape[0]):
        value = values[start + node]
        for level in range(children.shape[1]):
            values[children[node, level]] += value
