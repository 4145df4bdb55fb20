"""What `regress` hands to each of its methods, and the choices of covariance that they share."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance
from nonresponse.data.formula import Equation, FormulaLike
from nonresponse.data.holes import incomplete
from nonresponse.data.resampling import Refit
from nonresponse.data.rows import Sample
from nonresponse.data.sampling import Inference, Sampling
from nonresponse.data.source import Source
from nonresponse.data.survey import Survey
from nonresponse.errors import OptionError, check_choice, listed
from nonresponse.models.families import FAMILIES, Family
from nonresponse.models.linear import linear_fit
from nonresponse.models.regression import Estimate
from nonresponse.results.fit import Fit


@dataclass(frozen=True)
class Request:
    """A regression to fit. `formula` is as the user gave it, and `title` is the method in words."""

    formula: FormulaLike
    equation: Equation
    source: Source
    family_name: str
    options: Inference
    title: str

    @property
    def family(self) -> Family | None:
        return FAMILIES[self.family_name]

    @property
    def naive(self) -> bool:
        return self.options.get("cov") == "naive"

    def sampling(self) -> Sampling:
        """For a method that has a likelihood."""
        return Sampling.resolve(self.source, self.options, choices=("oim", "robust", "bootstrap"))

    def resampling(self, *, random: bool = False, sandwich: bool = False) -> Sampling:
        """For a conventional method: the bootstrap by default, and the complete-data covariance for "naive".

        `random` says that the method draws at random, and `sandwich` that its scores give valid errors too.
        """
        options, design = self.options, self.options.get("design")
        choices = ["bootstrap", "naive"] + (["robust"] if sandwich else [])
        check_choice("cov", options.get("cov") or "bootstrap", choices)
        has_replicates = isinstance(design, Survey) and bool(design.replicates)
        if self.naive and has_replicates:
            raise self.no_naive("replicate weights")
        if self.naive:
            return Sampling.resolve(self.source, options | {"cov": None}, random=random)
        if design is not None and (sandwich or (has_replicates and not random)):
            return Sampling.resolve(self.source, options, choices=["robust"], default="robust")
        if design is not None:
            raise OptionError(
                f"{self.title.capitalize()} has no valid errors for this `design`. Give `weights` and `cluster`"
                f'{"" if random else " or replicate weights"}, or use method="ipw" or "aipw".'
            )
        if options.get("cov") is None and options.get("replications") is None and not self._has_holes():
            return Sampling.resolve(self.source, options, random=True)  # With nothing to repeat, the textbook is right.
        return Sampling.resolve(self.source, options, choices=choices, default="bootstrap", random=random)

    def _has_holes(self) -> bool:
        return bool(incomplete(self.source, self.equation.variables))

    def labelled(self, variance: Variance, pretence: str) -> Variance:
        """The variance, marked as no valid inference if it is the naive one."""
        if not self.naive:
            return variance
        note = f"The naive standard errors {pretence}, so they are not valid inference."
        return replace(variance, label=f"naive ({variance.label})", model_based=False, notes=(*variance.notes, note))

    def no_naive(self, obstacle: str) -> OptionError:
        return OptionError(f'{self.title.capitalize()} has no cov="naive" with {obstacle}. Leave `cov` at its default.')

    def check_apart(self, option: str, names: Collection[Hashable]) -> None:
        check_apart(self.equation, option, names)

    def result(self, estimate: Estimate, variance: Variance, **fields: Any) -> Fit:
        """The Fit of an estimate. `fields` add to its own, or replace them."""
        model = estimate.model
        usual = {"nobs": estimate.sample.nobs, "outcome": model.outcome, "convergence": estimate.convergence}
        return linear_fit(
            self.source,
            estimate.equation,
            estimate.coefficients,
            variance,
            model.family,
            title=f"{model.title}, by {self.title}",
            **usual | fields,
        )


def check_apart(equation: Equation, option: str, names: Collection[Hashable]) -> None:
    if repeated := [name for name in names if name in equation.variables]:
        raise OptionError(f"{listed(repeated)} is in the formula already, so it cannot also be in `{option}`.")


def resampled(sampling: Sampling, sample: Sample, estimate: Array, refit: Refit) -> Variance:
    """The bootstrap or replicate variance, for a method that has neither information nor scores to offer."""

    def absent() -> NoReturn:
        raise AssertionError(sampling.kind)

    return sampling.variance(sample, estimate, model=absent, scores=absent, refit=refit)
