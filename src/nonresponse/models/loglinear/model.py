"""A hierarchical model: its variables, its terms, and its factorisation into small tables.

A margin that meets the others only inside one of them splits off as a conditional table, which has a closed-form
estimate. What is left is the core: one margin, or a cycle of them that needs proportional fitting. So the saturated
model is one table, and a latent class model is a small table for each item.
"""

from bisect import bisect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from math import prod

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array, Ints
from nonresponse.errors import OptionError, nearest
from nonresponse.models.loglinear.completions import Completions
from nonresponse.models.loglinear.counts import Counts, check_cells, strides

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Factor:
    """The probabilities of the axes `own` given the axes `given`, stored with the given axes first."""

    given: Axes
    own: Axes
    shape: tuple[int, ...]

    @property
    def axes(self) -> Axes:
        return self.given + self.own

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def width(self) -> int:
        """The length of each run of probabilities that sums to 1."""
        return prod(self.shape[len(self.given) :])


@dataclass(frozen=True)
class Model:
    """The axes are the data's columns, then a response indicator for each axis in `indicated`, then latent ones."""

    names: list[Hashable]
    levels: list[pd.Index]
    margins: list[Axes]
    indicated: Axes = ()
    latent: int = 0

    @classmethod
    def of(
        cls,
        columns: list[Hashable],
        levels: list[pd.Index],
        margins: Sequence[Sequence[Hashable]] | None,
        latent: Mapping[Hashable, int],
    ) -> "Model":
        indicated = indicated_axes(columns, margins)
        names = [*columns, *(indicator_name(columns[axis]) for axis in indicated), *latent]
        check_cells([*map(len, levels), *[2] * len(indicated), *latent.values()])
        levels = (
            levels + [pd.Index(["no", "yes"])] * len(indicated) + [pd.RangeIndex(1, n + 1) for n in latent.values()]
        )
        if margins is None:
            margins = [[*latent, name] for name in columns] if latent else [columns]
        sets = [frozenset(axis_of(name, names) for name in margin) for margin in margins]
        return cls(
            names, levels, _maximal([*sets, *(frozenset([a]) for a in range(len(names)))]), indicated, len(latent)
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    @property
    def observed(self) -> int:
        """The number of axes that are columns of the data."""
        return len(self.names) - len(self.indicated) - self.latent

    @property
    def latent_axes(self) -> range:
        return range(len(self.names) - self.latent, len(self.names))

    def codes(self, counts: Counts) -> Ints:
        """The profiles on every axis: indicators are always observed, and latent variables never."""
        codes = counts.codes()
        indicators = [codes[axis] == self.shape[axis] for axis in self.indicated]
        return np.vstack([codes, *indicators, *(np.full(codes.shape[1], self.shape[a]) for a in self.latent_axes)])

    @cached_property
    def _split(self) -> tuple[list[Axes], list[Factor]]:
        # Margins with the earliest columns go last, so that a latent class comes before its items.
        core, peeled = [frozenset(margin) for margin in self.margins], []
        while len(core) > 1:
            for margin in reversed(core):
                rest = [other for other in core if other != margin]
                shared = margin & frozenset().union(*rest)
                if any(shared <= other for other in rest):
                    peeled.append(self._factor(shared, margin - shared))
                    core = rest
                    break
            else:
                break
        return [tuple(sorted(margin)) for margin in core], [self._factor((), frozenset().union(*core)), *peeled[::-1]]

    def _factor(self, given: Iterable[int], own: Iterable[int]) -> Factor:
        given, own = tuple(sorted(given)), tuple(sorted(own))
        return Factor(given, own, tuple(self.shape[axis] for axis in given + own))

    @property
    def cycle(self) -> list[Axes]:
        """The margins of the core if it has several; otherwise none."""
        return self._split[0] if len(self._split[0]) > 1 else []

    @property
    def factors(self) -> list[Factor]:
        """The core, and then conditional tables, each given axes of those before it."""
        return self._split[1]

    @cached_property
    def starts(self) -> list[int]:
        """Where each factor begins among the entries of them all, and where the last ends."""
        return [0, *accumulate(factor.size for factor in self.factors)]

    def tables(self, entries: Array) -> list[Array]:
        """Views of the factors' entries, with one row for each combination of the given axes."""
        return [
            entries[at : at + f.size].reshape(-1, f.width) for f, at in zip(self.factors, self.starts, strict=False)
        ]

    @cached_property
    def items(self) -> dict[int, int]:
        """The axes that depend on latent variables alone and have no dependants, each with the number of its factor.

        Summed over a hole such a factor is 1, so the hole is never filled. Filling a row that stops after the first of
        twenty items would take half a million cells.
        """
        parents = {axis for factor in self.factors for axis in factor.given}
        return {
            factor.own[0]: number
            for number, factor in enumerate(self.factors)
            if factor.given and set(factor.given) <= set(self.latent_axes)
            if len(factor.own) == 1 and factor.own[0] < self.observed and factor.own[0] not in parents
        }

    def completions(self, codes: Ints, fill: int | None = None) -> Completions:
        """The cells of these profiles, where a hole in an item other than `fill` is one more level."""
        shape = tuple(size + (axis in self.items and axis != fill) for axis, size in enumerate(self.shape))
        return Completions.of(codes, shape)

    def positions(self, cells: Ints | Mapping[int, Ints], factors: Iterable[int] | None = None) -> Ints:
        """For each cell, its entry in each factor, along the last axis. `cells[axis]` are their codes.

        A hole in an item has the position after the last entry.
        """
        columns = []
        for number in range(len(self.factors)) if factors is None else factors:
            factor = self.factors[number]
            at = np.ravel_multi_index([cells[axis] for axis in factor.axes], factor.shape, "clip") + self.starts[number]
            at[np.broadcast_to(cells[factor.axes[-1]] == factor.shape[-1], at.shape)] = self.starts[-1]
            columns.append(at.astype(np.uint32))
        return np.stack(columns, axis=-1)

    @cached_property
    def parameters(self) -> int:
        """The number of free parameters."""
        closed = sum(factor.size - factor.size // factor.width for factor in self.factors[bool(self.cycle) :])
        return closed + sum(self.term_size(term) for term in terms_of(self.cycle))

    def term_size(self, term: Axes) -> int:
        return prod(self.shape[axis] - 1 for axis in term)

    def term_levels(self, term: Axes) -> Ints:
        """The codes of a term's parameters, one a row. The first level of each axis is the base."""
        return np.indices([self.shape[axis] - 1 for axis in term]).reshape(len(term), -1).T + 1

    def label(self, axes: Iterable[int], codes: Iterable[int], mark: str = "T.") -> str:
        return ":".join(f"{self.names[a]}[{mark}{self.levels[a][code]}]" for a, code in zip(axes, codes, strict=True))

    def entry_label(self, entry: int) -> str:
        number = bisect(self.starts, entry) - 1
        factor, split = self.factors[number], len(self.factors[number].given)
        codes = [int(code) for code in np.unravel_index(entry - self.starts[number], factor.shape)]
        given = self.label(factor.given, codes[:split], "")
        return self.label(factor.own, codes[split:], "") + (f" given {given}" if given else "")

    def __str__(self) -> str:
        return " ".join(f"[{', '.join(str(self.names[axis]) for axis in margin)}]" for margin in self.margins)

    def contrasts(self, term: Axes, number: int) -> tuple[Ints, Array]:
        """The entries of a factor whose logarithms, with these signs, add to its share of a term's parameters."""
        factor = self.factors[number]
        steps = strides(factor.shape)[[factor.axes.index(axis) for axis in term]]
        corners = np.indices([2] * len(term)).reshape(len(term), -1)
        return self.starts[number] + (self.term_levels(term) * steps) @ corners, (-1.0) ** (1 - corners).sum(axis=0)


def terms_of(margins: Iterable[Axes]) -> list[Axes]:
    """Every term that the margins imply, main effects first."""
    terms = {term for margin in margins for size in range(len(margin)) for term in combinations(margin, size + 1)}
    return sorted(terms, key=lambda term: (len(term), term))


def indicator_name(column: Hashable) -> str:
    return f"missing({column})"


def indicated_axes(columns: list[Hashable], margins: Sequence[Sequence[Hashable]] | None) -> Axes:
    """The columns whose response indicators the margins name."""
    named = [name for margin in margins or [] for name in margin if name not in columns]
    return tuple(axis for axis, column in enumerate(columns) if indicator_name(column) in named)


def axis_of(name: Hashable, names: list[Hashable]) -> int:
    if name not in names:
        raise OptionError(f"`{name}` is not a variable of the table. {nearest(name, names)}")
    return names.index(name)


def _maximal(sets: list[frozenset[int]]) -> list[Axes]:
    return sorted({tuple(sorted(each)) for each in sets if not any(each < other for other in sets)})
