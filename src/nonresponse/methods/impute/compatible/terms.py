"""A formula's computed terms on plain arrays, fast enough to evaluate for every proposal.

Only the space that the terms span matters to an imputation, so factors keep all their levels here, and whatever
repeats other columns is dropped afterwards.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.data.formula import Term, alias, aliased, parse
from nonresponse.errors import FormulaError
from nonresponse.methods.impute.setup.variables import Variable

# These refuse, or mean nothing, outside the range that they were learned on.
_SPLINES = ("bs(", "cr(", "cc(", "cs(")


@dataclass(frozen=True)
class Operand:
    """One factor of a term: a bare column, or Python `code` over some columns, with the `state` that it learned."""

    variables: tuple[Variable, ...]
    code: str | None = None
    state: dict[str, Any] = field(default_factory=dict)

    def rows(self, columns: Mapping[Hashable, Array]) -> Array:
        if self.code is not None:
            return self._evaluate(columns)
        (variable,) = self.variables
        values = columns[variable.name]
        return values[None] if variable.levels is None else 1.0 * (values == variable.classes()[:, None])

    @cached_property
    def _aliased(self) -> str:
        return aliased(str(self.code), [variable.name for variable in self.variables])

    def _evaluate(self, columns: Mapping[Hashable, Array]) -> Array:
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        from nonresponse.data.transforms import CONTEXT

        inputs = {alias(v.name): self._input(v, columns[v.name]) for v in self.variables}
        scope = {**TRANSFORMS, **CONTEXT, **inputs}
        try:
            with np.errstate(all="ignore"):
                result = stateful_eval(self._aliased, scope, None, self.state, None)
            result = getattr(result, "__wrapped__", result)
            values = np.array(list(result.values()), float) if isinstance(result, dict) else np.asarray(result, float).T
        except Exception as error:  # Users' expressions can raise anything.
            raise FormulaError(f"Cannot compute `{self.code}` from imputed values: {error}") from None
        return np.atleast_2d(values)

    def _input(self, variable: Variable, values: Array) -> Any:
        if variable.levels is not None:
            return np.asarray(variable.levels)[values.astype(np.intp)]
        if any(spline in str(self.code) for spline in _SPLINES):
            return np.clip(values, *variable.support.values[[0, -1]])
        return values


@dataclass(frozen=True)
class Product:
    """One term: every product of one row from each factor."""

    factors: tuple[Operand, ...]
    names: tuple[Hashable, ...]

    @classmethod
    def of(cls, term: Term, variables: Mapping[Hashable, Variable]) -> "Product":
        by_text = {str(name): variables[name] for name in term.variables}
        factors = []
        for factor in term.parsed.factors:
            if factor.eval_method.value == "lookup":
                factors.append(Operand((by_text[factor.expr],)))
            elif factor.eval_method.value == "python" and not factor.expr.startswith("C("):
                factors.append(Operand(tuple(by_text.values()), factor.expr))
            elif factor.eval_method.value == "python":
                if not (labelled := parse(f"~ {factor.expr}", term.variables).terms[0].as_labels):
                    raise FormulaError(f"For imputation, C() must hold one column, unlike `{factor.expr}`. Use I().")
                factors.append(Operand(tuple(variables[name] for name in labelled)))
        return cls(tuple(factors), term.variables)

    def rows(self, columns: Mapping[Hashable, Array]) -> Array:
        parts = (factor.rows(columns) for factor in self.factors)
        return reduce(lambda left, right: (left[:, None] * right).reshape(-1, right.shape[1]), parts)


def new_directions(known: Array, terms: Array) -> Array:
    """Combinations of the rows of `known` and `terms` that are standardised, and uncorrelated with all before them.

    A square of a column far from zero is nearly a line, and no prior or rank check would treat it fairly as it is.
    """
    basis, found = known, np.eye(len(known), len(known) + len(terms))
    for number, term in enumerate(terms):
        inverse, left = np.linalg.pinv(basis @ basis.T, 1e-10, hermitian=True), term
        combination = np.eye(1, found.shape[1], len(known) + number)[0]
        for _ in range(2):  # The second round removes what rounding left of the first.
            slopes = inverse @ (basis @ left)
            left, combination = left - slopes @ basis, combination - slopes @ found
        if (size := float(np.sqrt(np.mean(left**2)))) > 1e-12 * np.sqrt(np.mean(term**2)):
            basis, found = np.vstack([basis, left / size]), np.vstack([found, combination / size])
    return found[len(known) :]


def stacked(products: Sequence[Product], columns: Mapping[Hashable, Array], count: int) -> Array:
    return np.vstack([np.empty((0, count)), *(product.rows(columns) for product in products)])
