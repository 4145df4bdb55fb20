"""Regression on rows with no holes: linear, logistic, probit or Poisson."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import gammaln

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.core.convergence import Convergence
from nonresponse.core.covariance import Spread, Variance, inverse
from nonresponse.data.dataset import Dataset
from nonresponse.data.design import Column, Design, Where
from nonresponse.data.formula import Equation
from nonresponse.data.rows import Blocks, Sample, check_rank, group_gram
from nonresponse.data.sampling import Sampling
from nonresponse.errors import DataError
from nonresponse.models import discrete
from nonresponse.models.families import Family, check_outcome
from nonresponse.models.linear import Linear


@dataclass(frozen=True)
class Regression:
    """An outcome and its design. With no `family` it is linear, and the outcome is the sample's last column."""

    response: Design
    design: Design
    family: Family | None

    @classmethod
    def learn(cls, equation: Equation, family: Family | None, datasets: Chunks[Dataset], where: Where) -> "Regression":
        return cls(Design.of_response(equation, datasets, where), Design.learn(equation, datasets, where), family)

    @property
    def outcome(self) -> str:
        return str(self.response.names[0])

    @property
    def title(self) -> str:
        return f"{self.family.title if self.family else 'Linear regression'} of {self.outcome}"

    @property
    def names(self) -> list[Hashable]:
        """The sample's columns."""
        return self.design.names + ([] if self.family else self.response.names)

    def rows(self, dataset: Dataset, where: Where = None) -> tuple[list[Column], Ints, Array | None]:
        """For `model_rows`: the complete rows are used, and the others are group -1. `where` narrows those read."""
        complete = dataset.complete(self.design.equation.variables)
        read = complete if where is None else where(dataset)
        columns, (outcome,) = self.design.evaluate(dataset, read), self.response.evaluate(dataset, read)
        group = complete.astype(np.int8) - 1
        if self.family is None:
            return [*columns, outcome], group, None
        return columns, group, self.checked(dataset, np.asarray(outcome), read)

    def checked(self, dataset: Dataset, values: Array, used: Mask) -> Array:
        """The outcome's values, once it is clear that the family allows those in the rows used."""
        if self.family is not None:
            check_outcome(self.family, dataset, self.outcome, values, used)
        return values

    def place(self, sample: Sample) -> Linear:
        count = len(self.design.names)
        return Linear.place(self.design, sample.scaling, range(count), None if self.family else count)

    def estimate(self, sample: Sample, *, start: Array | None = None, max_iterations: int | None = None) -> "Estimate":
        blocks = sample.blocks() if self.family is None and len(sample.rows) > 1 else sample.blocks().keep()
        return self.solve(sample, blocks, self.place(sample), start=start, max_iterations=max_iterations)

    def solve(
        self,
        sample: Sample,
        blocks: Chunks[Blocks],
        equation: Linear,
        *,
        start: Array | None = None,
        max_iterations: int | None = None,
    ) -> "Estimate":
        """Fit an equation that the caller has placed among the blocks' columns."""
        cross = blocks.sum(group_gram, [0], len(equation.basis) - 1)
        total = float(cross[0, 0])
        if self.family is None:
            solved = equation.regress(cross, sample.nobs)
            sigma2 = equation.unit**2 * solved.squares / total
            llf = -0.5 * total * sample.weight_unit * (math.log(2 * math.pi * sigma2) + 1)
            return Estimate(
                self, sample, blocks, equation, solved.coefficients, solved.bread, llf, cross, solved.squares
            )
        check_rank(equation.basis.T @ cross @ equation.basis, equation.labels, sample.nobs)
        found = discrete.fit_discrete(
            blocks,
            self.family,
            equation.basis,
            equation.labels,
            f"`{self.outcome}`",
            start=start,
            max_iterations=max_iterations,
        )
        llf = sample.weight_unit * (found.value - (0 if self.family.binary else blocks.sum(_log_factorials)))
        bread = inverse(found.at.information)
        return Estimate(self, sample, blocks, equation, found.point, bread, llf, cross, convergence=found.convergence)


def _log_factorials(blocks: Blocks) -> float:
    assert blocks[0].response is not None
    return float(blocks[0].weight @ gammaln(blocks[0].response + 1))


@dataclass(frozen=True)
class Estimate:
    """A fitted Regression, in standardised coordinates. `squares` is a linear model's residual sum of squares."""

    model: Regression
    sample: Sample
    blocks: Chunks[Blocks]
    equation: Linear
    coefficients: Array
    bread: Array
    llf: float
    cross: Array
    squares: float = 0.0
    convergence: Convergence | None = None

    @property
    def statistics(self) -> dict[str, float]:
        if self.model.family:
            return {}
        rsquared = 1 - self.squares / float(self.equation.target @ self.cross @ self.equation.target)
        return {"rsquared": rsquared} if self.model.design.names else {}

    def variance(self, sampling: Sampling) -> Variance:
        """A linear model has the usual small-sample factors: n/(n - k), or (n - 1)/(n - k) with clusters."""
        sample, family = self.sample, self.model.family
        count = sample.nobs * (sample.weight_unit if sampling.kind == "oim" else 1)
        df = count - len(self.coefficients)
        if df <= 0 and not family:
            raise DataError(
                f"As frequencies, the weights `{sampling.weights}` add up to too few rows. Use robust errors."
            )
        variance = sampling.variance(
            sample,
            self.coefficients,
            model=lambda: self.bread * (1 if family else self.squares * sample.weight_unit / df),
            scores=partial(self.blocks.sum, scores, self.equation, family, self.coefficients),
            bread=lambda: self.bread,
            refit=partial(_refit, self.model, self.coefficients),
        )
        if family or sampling.survey:
            return variance
        factor = (count - (sampling.cluster is not None)) / df if sampling.kind == "robust" else 1
        own_df = variance.df if sampling.cluster is not None else min(variance.residual_df, df)
        return replace(variance, matrix=factor * variance.matrix, df=own_df)


def _refit(model: Regression, start: Array, sample: Sample, _: np.random.Generator) -> Array:
    return model.estimate(sample, start=start).coefficients


def scores(blocks: Blocks, equation: Linear, family: Family | None, coefficients: Array) -> Spread:
    if family:
        return discrete.scores(blocks, family, equation.basis, coefficients)
    values = blocks[0].values
    return blocks[0].spread(equation.basis.T @ values * ((equation.target - equation.basis @ coefficients) @ values))
