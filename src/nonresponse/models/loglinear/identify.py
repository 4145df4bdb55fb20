"""Models that the patterns of holes cannot identify, refused before any iteration."""

from itertools import combinations

import numpy as np

from nonresponse.errors import IdentificationError, counted, listed
from nonresponse.models.loglinear.counts import Counts
from nonresponse.models.loglinear.model import Model


def check_identified(model: Model, counts: Counts) -> None:
    _check_margins(model, counts)
    if not (model.latent or model.indicated):
        return
    if model.parameters > (most := identifiable_parameters(counts.with_missing_level(model.indicated))):
        raise IdentificationError(
            f"The model {model} has {counted(model.parameters, 'parameter')}, and the data can identify at most "
            f"{most:,}. Use fewer {'classes or ' if model.latent else ''}margins."
        )


def identifiable_parameters(counts: Counts) -> int:
    """The parameters of the terms whose variables are observed together."""
    # An axis for each variable, so that an entry stands for a set of them: true if some profile observes that set.
    seen = np.zeros([2] * len(counts.shape), dtype=bool)
    seen[tuple((~counts.missing()).astype(np.intp))] = 1
    for axis in range(seen.ndim):  # Then so are its subsets.
        view = np.moveaxis(seen, axis, 0)
        view[:1] |= view[1:]
    for size in counts.shape:  # A term has the product of its variables' levels less one.
        seen = seen[0] + np.int64(size - 1) * seen[1]
    return int(seen) - 1


def _check_margins(model: Model, counts: Counts) -> None:
    codes, seen = counts.codes(), ~counts.missing()
    complete = codes[:, seen.all(axis=0)]
    if all(np.bincount(row, minlength=size).all() for row, size in zip(complete, counts.shape, strict=True)):
        return  # Every level occurs in a complete row.
    for margin in model.margins:
        axes = [axis for axis in margin if axis < model.observed]
        for together in [*map(list, combinations(axes, 2)), axes]:
            if not seen[together].all(axis=0).any():
                raise IdentificationError(
                    f"{listed(model.names[axis] for axis in together)} are never observed together, so their "
                    "association is unknown. Give `margins` that keep them apart."
                )
        for axis, other in [(a, b) for a in axes for b in axes if a != b]:
            beside = np.bincount(codes[axis, seen[other]], minlength=counts.shape[axis] + 1)[:-1]
            if not beside.all():
                raise IdentificationError(
                    f"The level {listed(model.levels[axis][beside == 0])} of `{model.names[axis]}` is seen only where "
                    f"`{model.names[other]}` is missing, so its split is unknown. Merge it with another level, or "
                    "give `margins` that keep the two apart."
                )
