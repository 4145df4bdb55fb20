"""From a frame to counted profiles: the table's levels, each row's key, and the rows that are left out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.data.dataset import Dataset
from nonresponse.data.design import learn_levels
from nonresponse.data.holes import NOT_APPLICABLE, applicable
from nonresponse.data.rows import Rows, Sample
from nonresponse.data.sampling import Sampling
from nonresponse.errors import DataError, IdentificationError, LimitError, counted
from nonresponse.models.loglinear.counts import Counts, check_cells, count_rows, strides

# Floats count exactly up to here.
MAX_CASES = 2**53

# Why a row is in group -1 or -2.
_UNUSED = "no variable of the table is observed", NOT_APPLICABLE


@dataclass(frozen=True)
class Coding:
    """How rows become keys. `count` names a column of frequencies.

    A row with no observed variable tells only about response indicators, so only a model with one `keeps_unclassified`.
    """

    names: list[Hashable]
    levels: list[pd.Index]
    count: Hashable | None
    sampling: Sampling
    keeps_unclassified: bool

    @classmethod
    def learn(
        cls,
        datasets: Chunks[Dataset],
        names: list[Hashable],
        count: Hashable | None,
        sampling: Sampling,
        *,
        keeps_unclassified: bool,
    ) -> "Coding":
        coding = cls(names, [], count, sampling, keeps_unclassified)
        # A mask would cost a copy of each column, and usually every row has a case.
        where = coding._has_cases if datasets.sum(coding._count_empty_rows) else None
        for name in names:
            levels = learn_levels(datasets, name, where)
            if not len(levels):
                raise DataError(f"There is no observed value of `{name}`. Leave it out of the table.")
            if levels.dtype.kind == "f" and np.isinf(levels).any():
                list(datasets.map(coding._check_finite, name))
            if len(levels) == 1:
                raise IdentificationError(f"`{name}` is constant (`{levels[0]}`). Leave it out of the table.")
            coding.levels.append(levels)
            check_cells(coding.shape)
        return coding

    def _has_cases(self, dataset: Dataset) -> Mask:
        """The rows whose labels are levels: those in the population, with a count or weight."""
        has_size = self.sampling.has_weight(dataset) if self.count is None else dataset.numbers(self.count) != 0
        return has_size & applicable(dataset, self.names)

    def _count_empty_rows(self, dataset: Dataset) -> int:
        return len(dataset) - int(np.count_nonzero(self._has_cases(dataset)))

    def _check_finite(self, dataset: Dataset, name: Hashable) -> None:
        column = dataset.categories(name)
        values = np.append(column.levels.to_numpy(float), np.nan)[column.codes]
        dataset.check_finite(name, np.where(self._has_cases(dataset), values, np.nan))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def keys(self, dataset: Dataset) -> Ints:
        """Each row's key: negative if it has a level that the table lacks."""
        keys = np.zeros(len(dataset), dtype=np.int64)
        steps = strides([size + 1 for size in self.shape])
        for name, levels, step in zip(self.names, self.levels, steps, strict=True):
            column = dataset.categories(name)
            position = np.append(levels.get_indexer(column.levels), len(levels))
            keys += np.where(position < 0, -(2**56), position * step)[column.codes]
        return keys

    def tabulate(self, datasets: Chunks[Dataset]) -> tuple[Sample, Counts, dict[str, int]]:
        """The sample, its profiles with cases that average a weight of 1, and the cases dropped by reason."""
        sample = Sample.of(datasets.map(self._rows).split(), [])
        counts = sample.rows.sum(count_rows, self.shape)
        if self.count is None:
            return sample, counts.scaled(sample.nobs), sample.dropped(*_UNUSED)
        if counts.total > MAX_CASES:
            raise LimitError(f"`{self.count}` adds up to more than {MAX_CASES:,} cases. Give it as `weights` instead.")
        lost = sample.rows.sum(_unused_cases).tolist()
        dropped = {reason: round(cases) for reason, cases in zip(_UNUSED, lost, strict=True) if cases}
        return replace(sample, weight_unit=1.0), counts, dropped  # A row of counts is that many cases of weight 1.

    def _rows(self, dataset: Dataset) -> Rows:
        """Rows with no columns, whose response is their key."""
        keys, group = self.keys(dataset), np.zeros(len(dataset), np.int8)
        if not self.keeps_unclassified:
            group[keys == prod(size + 1 for size in self.shape) - 1] = -1
        group[~applicable(dataset, self.names)] = -2
        rows = self.sampling.rows(dataset, [], group, keys)  # type: ignore[arg-type]
        if self.count is None:
            return rows
        count = dataset.numbers(self.count)
        if (bad := ~((count >= 0) & (count < np.inf))).any():
            raise DataError(
                f"The count `{self.count}` is missing, negative or infinite in {counted(bad.sum())}, first in "
                f"{dataset.row_name(int(bad.argmax()))}. Correct or drop those rows."
            )
        return rows.weighted(count)


def _unused_cases(rows: Rows) -> Array:
    assert rows.weight is not None
    return np.array([rows.weight[rows.group == group].sum() for group in (-1, -2)])
