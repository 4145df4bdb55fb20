"""Terms that formulaic computes: calls and interactions. Its quirks are kept in this file.

It is never given a hole, since it would code a missing category as the base level and turn `I(x > 3)` into 0. Holes
get a stand-in value, and the results are blanked afterwards. Nor is it given a column's own name: a column called `log`
would hide the function, and `x 1`, `x.1` and `x_1` would be taken for one another.
"""

import re
import threading
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as ParsedTerm
from formulaic.transforms import TRANSFORMS

from nonresponse.core.compiled import Array
from nonresponse.data.formula import Term, alias, aliased
from nonresponse.errors import FormulaError, listed

CONTEXT = {"sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
_STATEFUL = [f"{name}(" for name, call in TRANSFORMS.items() if hasattr(call, "__is_stateful_transform__")]
_STATEFUL.remove("Q(")
_ROW_BY_ROW = {"C", "I", "Q", "exp", "log", "log2", "log10", "center", "scale", "poly", "bs", "cr", *CONTEXT}
# The filters that `catch_warnings` swaps belong to the process, so two threads inside it would restore each other's.
_FILTERS = threading.Lock()


def has_state(term: Term) -> bool:
    """Whether the term learns from the data, as `center`, `poly` and `bs` do."""
    return any(call in str(term.name) for call in _STATEFUL)


@dataclass(frozen=True)
class Transforms:
    """Computed terms with their learned state. `columns` and `places` give each term's column names and numbers."""

    terms: tuple[Term, ...]
    spec: Any
    columns: dict[Hashable, list[str]]
    places: dict[Hashable, list[int]]

    @classmethod
    def learn(cls, terms: Sequence[Term], intercept: bool, sample: pd.DataFrame, whole: pd.DataFrame) -> "Transforms":
        """`sample` has every variable, to find the columns; `whole` has every row of those of terms with state."""
        state: dict[str, Any] = {}
        safe = {term.name: _aliased_term(term) for term in terms}
        for term in filter(has_state, terms):
            observed = _teaching(term, whole[[str(name) for name in term.variables]].dropna())
            state = _matrix(_spec([safe[term.name]], {}), observed, [term]).model_spec.transform_state | state
        constant = [ParsedTerm([Factor("1", eval_method="literal")])] if intercept else []
        spec = _spec(constant + list(safe.values()), state)
        spec = _matrix(spec, _filled(sample), terms).model_spec
        places = {name: spec.term_indices[parsed] for name, parsed in safe.items()}
        names = [_as_written(name, terms, safe) for name in spec.column_names]
        return cls(tuple(terms), spec, {name: [names[i] for i in own] for name, own in places.items()}, places)

    def evaluate(self, frame: pd.DataFrame) -> dict[Hashable, Array]:
        """Each term's columns (one a row), whatever they come to in rows where one of its variables is missing."""
        matrix = np.asarray(_matrix(self.spec, _filled(frame), self.terms), dtype=float).T
        return {name: matrix[places] for name, places in self.places.items()}

    def check_row_by_row(self, sample: pd.DataFrame) -> None:
        """Refuse a term such as `I(x - x.mean())`, which would change with the stand-ins, the part and the new data."""
        calls = {call for term in self.terms for call in re.findall(r"(\w+)\(", str(term.name))}
        if calls <= _ROW_BY_ROW or len(some := sample.dropna().head(1000)) < 2:
            return
        whole, half = self.evaluate(some), self.evaluate(some.iloc[len(some) // 2 :])
        for name, values in half.items():
            if not np.allclose(values, whole[name][:, len(some) // 2 :], rtol=1e-12, atol=0, equal_nan=True):
                raise FormulaError(
                    f"`{name}` depends on other rows, so it would change with the rows at hand, as in prediction. "
                    "Use center(), scale() or a column computed beforehand."
                )


def _teaching(term: Term, rows: pd.DataFrame) -> pd.DataFrame:
    """Imputations repeat the rows. All versions count where they differ, except for `poly`, whose scale is root n."""
    if rows.index.is_unique:
        return rows
    once = rows[~rows.index.duplicated()]
    return once if "poly(" in str(term.name) or rows.equals(once.loc[rows.index]) else rows


def _aliased_term(term: Term) -> Any:
    def renamed(factor: Any) -> Any:
        if (method := factor.eval_method.value) == "literal":
            return factor
        code = alias(factor.expr) if method == "lookup" else aliased(factor.expr, term.variables)
        return Factor(code, eval_method=method)

    return ParsedTerm(map(renamed, term.parsed.factors))


def _as_written(text: str, terms: Sequence[Term], safe: dict[Hashable, Any]) -> str:
    """Text from formulaic, with the factors and columns spelled as the user spelled them."""
    written = {alias(name): str(name) for term in terms for name in term.variables}
    for term in (term for term in terms if term.name in safe):
        written |= {new.expr: old.expr for new, old in zip(safe[term.name].factors, term.parsed.factors, strict=False)}
    longest_first = sorted(written, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: written[found[0]], text)


def _spec(terms: list[Any], state: dict[str, Any]) -> ModelSpec:
    formula = SimpleFormula(terms, _ordering="none")
    return ModelSpec(formula=formula, output="numpy", na_action="ignore", transform_state=state)


def _matrix(spec: ModelSpec, frame: pd.DataFrame, terms: Sequence[Term]) -> Any:
    with _explained(terms):
        return spec.get_model_matrix(frame.rename(columns=alias), context=CONTEXT)


@contextmanager
def _explained(terms: Sequence[Term]) -> Iterator[None]:
    """Users' expressions can raise anything. Logs of zero and the like are caught later, with their row."""
    try:
        with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except Exception as error:
        cause = _as_written(str(error), terms, {})
        raise FormulaError(f"Cannot compute {listed(term.name for term in terms)}: {cause}") from None


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    holes = frame.isna()
    return frame.fillna({name: _stand_in(frame[name], holes[name]) for name in frame if holes[name].any()})


def _stand_in(column: pd.Series, holes: pd.Series) -> object:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories[0]
    return 1.0 if holes.all() else column.iloc[int(holes.to_numpy().argmin())]
