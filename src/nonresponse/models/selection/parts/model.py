"""What a model of the family must say about itself. A new one subclasses `Model` or `Selection`, and calls `fit_ml`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.newton import Optimum
from nonresponse.core.tails import LOG_SQRT_2PI
from nonresponse.data.rows import Block
from nonresponse.errors import OptionError
from nonresponse.models.linear import LeastSquares
from nonresponse.models.selection.parts.first_step import check_mills, first_step, mills_products, with_mills
from nonresponse.models.selection.parts.likelihood import BOUNDARY, Binary, Density, Likelihood, Part, ProbitGiven
from nonresponse.models.selection.parts.links import NORMAL, Link
from nonresponse.models.selection.parts.parameters import Parameters
from nonresponse.models.selection.parts.quantities import Quantity, of_outcome, of_selection
from nonresponse.models.selection.rows.layout import Layout
from nonresponse.models.selection.rows.problem import Problem

# Maps a block and theta to each row's distribution function at its outcome.
Ranks = Callable[[Block, Array], Array]


@dataclass(frozen=True)
class Start:
    """The maximum `theta` with every rho at 0, its `value`, and where a local search begins if not there."""

    theta: Array
    value: float
    local: Array | None = None


@dataclass(frozen=True)
class Contrast:
    """A treatment effect: the mean of a quantity, less that of its `base`, over the rows of some `groups`."""

    quantity: Quantity
    base: Quantity
    groups: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    problem: Layout

    title: ClassVar[str]
    boundary: ClassVar[float] = BOUNDARY
    has_likelihood: ClassVar[bool] = True
    # What to do when the likelihood has no interior peak.
    remedy: ClassVar[str] = "Hold `rho` at plausible values, or strengthen the exclusion restriction."

    @cached_property
    def parameters(self) -> Parameters:
        raise NotImplementedError

    def parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def start(self, identify: bool) -> Start:
        """Refuses data that cannot be fitted; with `identify`, also those that say nothing of rho."""
        raise NotImplementedError

    def quantities(self) -> dict[str, Quantity]:
        """What it predicts, the default first."""
        raise NotImplementedError

    def ranks(self) -> dict[int, Ranks]:
        """For the groups whose outcome can be tested for normality."""
        return {}

    def contrasts(self) -> dict[str, Contrast]:
        return {}

    def describe(self) -> dict[str, Any]:
        """The `counts`, `dropped`, `notes` and `assumption` of a result."""
        raise NotImplementedError

    @cached_property
    def likelihood(self) -> Likelihood:
        place = self.parameters.place
        precisions, correlations = list(map(place, self.parameters.sigmas)), list(map(place, self.parameters.rhos))
        return Likelihood(self.parts(), self.problem.blocks, precisions, correlations, self.boundary)

    def attached(self) -> Self:
        """With its rows again, after a result has let them go."""
        return replace(self, problem=self.problem.attached())

    def atanh(self, rho: float) -> float:
        if not isinstance(rho, Real) or not abs(rho) < math.tanh(self.boundary):
            reach = f"1 - {1 - math.tanh(self.boundary):.0e}"
            raise OptionError(f"rho={rho!r} must be a number strictly between -1 and 1, and at most {reach} in size.")
        return math.atanh(rho)

    def restore_llf(self, value: float) -> float:
        problem = self.problem
        units = sum(problem.weight(name) * math.log(problem.equations[name].unit) for name in problem.seen)
        return problem.sample.weight_unit * float(value - units)


@dataclass(frozen=True)
class Selection(Model):
    """A selection equation, and continuous outcomes whose errors are each jointly normal with its error."""

    problem: Problem
    link: Link = NORMAL

    @property
    def suffixes(self) -> dict[str, str]:
        """What ends the names of each outcome equation's sigma and rho."""
        return {name: name.removeprefix("outcome") for name in self.problem.seen}

    @cached_property
    def parameters(self) -> Parameters:
        sigmas = {f"sigma{suffix}": name for name, suffix in self.suffixes.items()}
        return Parameters(self.problem.equations, sigmas, [f"rho{suffix}" for suffix in self.suffixes.values()])

    def given(self, group: int, index: Array, residual: Array, correlation: int) -> Part:
        """The probability of a row's side, given its outcome."""
        return ProbitGiven(group, index, residual, correlation)

    def parts(self) -> Sequence[Part]:
        index, place = self.parameters.index("selection"), self.parameters.place
        parts: list[Part] = []
        for name, suffix in self.suffixes.items():
            residual = self.parameters.residual(f"sigma{suffix}")
            for group in self.problem.seen[name]:
                parts.append(self.given(group, index, residual, place(f"rho{suffix}")))
                parts.append(Density(group, residual, place(f"sigma{suffix}")))
        return [*parts, *self.without_outcome(index)]

    def without_outcome(self, index: Array) -> list[Part]:
        """The parts of the groups that tell only about selection."""
        seen = {group for groups in self.problem.seen.values() for group in groups}
        leading = index[: len(self.problem.selection_basis)]
        groups = range(len(self.problem.sample.widths))
        return [Binary(group, leading, self.link.family) for group in groups if group not in seen]

    def start(self, identify: bool) -> Start:
        plain = {name: self.problem.uncorrected(name) for name in self.problem.seen}
        first = first_step(self.problem, self.link, as_start=True)
        if identify:
            self.check_identified(first.point)
        return self.independent(plain, first)

    def check_identified(self, gamma: Array) -> None:
        for name in self.problem.seen:
            products = mills_products(self.problem, name, self.link, gamma)
            check_mills(self.problem, name, *with_mills(self.problem, name, products))

    def independent(self, plain: dict[str, LeastSquares], first: Optimum) -> Start:
        """Least squares beside the first step."""
        weights = [self.problem.weight(name) for name in plain]
        sigmas = [math.sqrt(fit.squares / weight) for fit, weight in zip(plain.values(), weights, strict=True)]
        densities = sum(w * (math.log(sigma) + LOG_SQRT_2PI + 0.5) for w, sigma in zip(weights, sigmas, strict=True))
        natural = np.concatenate([*(fit.coefficients for fit in plain.values()), first.point, sigmas, [0] * len(plain)])
        return Start(self.parameters.olsen(natural), first.value - densities)

    def quantities(self) -> dict[str, Quantity]:
        kinds: dict[str, Quantity] = {}
        for name, suffix in self.suffixes.items():
            kinds |= of_outcome(self.link, self.problem.equations[name], suffix)
        return kinds | of_selection(self.link)

    def ranks(self) -> dict[int, Ranks]:
        normal = self.link == NORMAL
        return {part.group: part.ranks for part in self.parts() if normal and isinstance(part, ProbitGiven)}

    @property
    def assumption(self) -> str:
        return "the errors of the equations are jointly normal"

    def describe(self) -> dict[str, Any]:
        problem = self.problem
        return {
            "counts": problem.counts,
            "dropped": problem.dropped,
            "notes": problem.notes,
            "assumption": self.assumption,
        }
