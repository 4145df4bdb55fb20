"""The rows of any model in the family, and the cross-products that every fit starts from."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints
from nonresponse.data.dataset import Dataset
from nonresponse.data.rows import Blocks, Sample, group_gram
from nonresponse.data.sampling import Sampling, model_rows
from nonresponse.data.source import Source
from nonresponse.models.linear import LeastSquares, Linear


@dataclass(frozen=True)
class Layout:
    """The rows of any model in the family.

    `read` gives a dataset's columns, groups and response, and `groups` the groups alone. `seen` lists the groups in
    which each outcome equation's outcome is observed.
    """

    source: Source
    sampling: Sampling
    sample: Sample
    equations: dict[str, Linear]
    seen: Mapping[str, tuple[int, ...]]
    variables: list[Hashable]
    read: Callable[[Dataset], tuple[Any, ...]]
    groups: Callable[[Dataset], Ints]

    def on(self, sample: Sample) -> Self:
        """The same model on a replicate of the sample."""
        return replace(self, sample=sample)

    def with_equations(self, equations: dict[str, Linear]) -> Self:
        """Other equations over the same blocks."""
        changed = replace(self, equations=equations)
        vars(changed).update(blocks=self.blocks, crosses=self.crosses)
        return changed

    def detached(self) -> Self:
        """Without its rows, for a result to keep."""
        return self.on(replace(self.sample, rows=Chunks([])))

    def attached(self) -> Self:
        rows = model_rows(self.source.datasets(self.variables), self.sampling, self.read)
        return self.on(replace(self.sample, rows=rows))

    @cached_property
    def blocks(self) -> Chunks[Blocks]:
        blocks = self.sample.blocks()
        return (blocks.map(_without_holes) if len(self.seen) > 1 else blocks).keep()

    @cached_property
    def crosses(self) -> dict[str, Array]:
        """The columns' cross-products over each outcome equation's rows."""
        return {name: self.blocks.sum(group_gram, groups, len(self.sample.names)) for name, groups in self.seen.items()}

    def size(self, name: str) -> int:
        return sum(int(self.sample.sizes[group]) for group in self.seen[name])

    def weight(self, name: str) -> float:
        return sum(float(self.sample.totals[group]) for group in self.seen[name])

    def place(self, name: str) -> str:
        """An outcome equation's rows, in words."""
        return f"the {name} equation's rows"

    def uncorrected(self, name: str) -> LeastSquares:
        """Least squares on the rows where an outcome is seen: the fit at rho = 0."""
        return self.equations[name].regress(self.crosses[name], self.size(name), self.place(name))

    @property
    def outcome_name(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self.sample.names[-len(self.seen) :])))

    @property
    def pilot_size(self) -> int:
        """Rows of each group that locate a maximum well enough to start from."""
        return max(3000, 50 * len(self.sample.names))


def _without_holes(blocks: Blocks) -> Blocks:
    return tuple(replace(block, values=np.where(np.isnan(block.values), 0.0, block.values)) for block in blocks)
