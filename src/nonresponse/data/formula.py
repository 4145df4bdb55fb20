"""Formulas and (name, names) pairs, parsed into terms that know which columns they read."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from keyword import iskeyword
from typing import Any

from nonresponse.data.dataset import check_names, name_list
from nonresponse.errors import FormulaError, listed

FormulaLike = str | tuple[Hashable | None, Sequence[Hashable]]

_QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")
_DOTTED = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)+")
_PLAIN_SUM = re.compile(r"\s*(?:([^\W\d]\w*)\s*)?~((?:\s*[^\W\d]\w*\s*\+)*\s*[^\W\d]\w*\s*)")
_POWERS = {"square", "power", "float_power", "pow", "multiply", "poly", "bs", "cr", "cc", "cs"}
_NAMESPACES = {"np", "contr"}
_SEES_HOLES = re.compile(r"\.(fillna|isna|isnull|notna|notnull|isnan|nan_to_num|ffill|bfill|interpolate)\(")


@dataclass(frozen=True)
class Term:
    """One term of a formula.

    `parsed` is formulaic's term, or None for a bare column. `as_labels` are the variables that it wraps in C(),
    `multiplies` those that it raises to a power or multiplies by another, and `matches` those it tests for equality.
    """

    name: Hashable
    variables: tuple[Hashable, ...]
    parsed: Any = None
    as_labels: frozenset[Hashable] = frozenset()
    multiplies: frozenset[Hashable] = frozenset()
    matches: frozenset[Hashable] = frozenset()

    @classmethod
    def column(cls, name: Hashable) -> "Term":
        return cls(name, (name,))


@dataclass(frozen=True)
class Equation:
    """A response, which may be absent, and the terms that explain it."""

    response: Term | None
    terms: tuple[Term, ...]
    intercept: bool = True

    @classmethod
    def of_columns(cls, names: Iterable[Hashable], response: Hashable | None = None) -> "Equation":
        return cls(None if response is None else Term.column(response), tuple(map(Term.column, names)))

    @property
    def predictors(self) -> list[Hashable]:
        """The columns that the right-hand side reads."""
        return list(dict.fromkeys(name for term in self.terms for name in term.variables))

    @property
    def variables(self) -> list[Hashable]:
        return list(dict.fromkeys([*(self.response.variables if self.response else ()), *self.predictors]))

    def left(self) -> "Equation":
        """The response alone, as the only term of an equation."""
        if self.response is None:
            raise FormulaError(f'"{self}" needs an outcome on the left of the ~.')
        return Equation(None, (self.response,), intercept=False)

    def nonlinear_in(self) -> dict[Hashable, Term]:
        """Each variable that enters through a product, a power or several terms, with a term that shows it."""
        found: dict[Hashable, Term] = {}
        seen: set[Hashable] = set()
        for term in self.terms:
            found |= {name: term for name in term.variables if name in term.multiplies or name in seen}
            seen.update(term.variables)
        return found

    def __str__(self) -> str:
        names = ([] if self.intercept else ["0"]) + [str(term.name) for term in self.terms]
        return f"{self.response.name if self.response else ''} ~ {' + '.join(names) or '1'}".strip()


def parse(formula: FormulaLike, columns: Sequence[Hashable]) -> Equation:
    """Read a formula, or a pair of a name and names, against the data's column names."""
    if isinstance(formula, str):
        equation = _parse_text(formula, tuple(columns))
    elif isinstance(formula, tuple | list) and len(formula) == 2:
        equation = Equation.of_columns(name_list(formula[1]), formula[0])
    else:
        raise FormulaError(
            f'Give a formula such as "y ~ a + b", or a pair such as ("y", ["a", "b"]), not {formula!r:.60}.'
        )
    check_names(equation.variables, dict.fromkeys(columns))
    if equation.response and equation.response.name in [term.name for term in equation.terms]:
        raise FormulaError(f"`{equation.response.name}` is on both sides of the formula. Remove it from the right.")
    return equation


def right_side(option: str, terms: Any, columns: Sequence[Hashable]) -> Equation:
    """An option that is a formula with no outcome, or a list of names."""
    if not isinstance(terms, str | int | Iterable):
        raise FormulaError(f'`{option}` must be a formula such as "~ a + b", or a list of names.')
    is_formula = isinstance(terms, str) and "~" in terms and terms not in columns
    is_pair = isinstance(terms, tuple) and len(terms) == 2 and isinstance(terms[1], list)
    equation = parse(terms if is_formula or is_pair else (None, name_list(terms)), columns)  # type: ignore[arg-type]
    if equation.response is not None or not equation.intercept:
        raise FormulaError(f'`{option}` keeps its intercept and has no outcome, as in "~ a + b".')
    return equation


@lru_cache(maxsize=256)
def _parse_text(text: str, columns: tuple[Hashable, ...]) -> Equation:
    if plain := _PLAIN_SUM.fullmatch(text):  # A sum of names is a pair, and spares the import of the parser.
        return Equation.of_columns(dict.fromkeys(name.strip() for name in plain[2].split("+")), plain[1])
    from formulaic import Formula, SimpleFormula

    by_text = {str(name): name for name in columns}
    try:
        spelled = _without_keywords(_from_r(text, by_text))
        parsed = Formula(spelled, _context={"__formulaic_variables_available__": list(by_text)})
        left, right = ([], parsed) if isinstance(parsed, SimpleFormula) else (parsed.lhs, parsed.rhs)
    except Exception as error:  # The parser raises its own errors and Python's.
        raise FormulaError(f'Cannot read the formula "{text}": {str(error).splitlines()[0]}') from None
    if "~" not in text or isinstance(left, tuple) or not isinstance(right, SimpleFormula) or len(left) > 1:
        raise FormulaError(f'"{text}" must have one ~, at most one outcome and no |, as in "y ~ a + b".')
    terms = [_term(term, by_text) for term in right if str(term) != "1"]
    if not len(right):
        raise FormulaError(f'"{text}" has no terms. For a mean alone, write "y ~ 1".')
    # A main effect beside its interaction stays with the parser, which codes the two together.
    crossed = {name for term in terms if term.parsed is not None for name in term.variables}
    terms = [
        replace(term, parsed=source) if term.parsed is None and term.name in crossed else term
        for term, source in zip(terms, (term for term in right if str(term) != "1"), strict=True)
    ]
    return Equation(_term(left[0], by_text) if len(left) else None, tuple(terms), intercept=len(terms) < len(right))


def _from_r(text: str, columns: dict[str, Hashable]) -> str:
    """Read two habits from R as they are meant: ^ for a power, and dots in names inside a call."""
    pieces = _QUOTED.split(text)
    pieces[::2] = [
        _DOTTED.sub(lambda name: f"`{name[0]}`" if name[0] in columns else name[0], piece).replace("^", "**")
        for piece in pieces[::2]
    ]
    return "".join(pieces)


def _without_keywords(text: str) -> str:
    """Inside a call, formulaic drops the backticks of a name such as `class` and hands Python a keyword."""
    pieces, in_call = re.split(r"""(`[^`]*`|"[^"]*"|'[^']*'|\w*\(|\))""", text), [False]
    for at, piece in enumerate(pieces):
        if piece.endswith("("):
            in_call.append(in_call[-1] or piece != "(")
        elif piece == ")" and len(in_call) > 1:
            in_call.pop()
        elif in_call[-1] and piece.startswith("`") and iskeyword(piece[1:-1]):
            pieces[at] = f"Q({piece[1:-1]!r})"
    return "".join(pieces)


def _term(parsed: Any, columns: dict[str, Hashable]) -> Term:
    factors = parsed.factors
    if len(factors) == 1 and factors[0].eval_method.value == "lookup":
        return Term.column(columns.get(factors[0].expr, factors[0].expr))
    variables: list[Hashable] = []
    as_labels: set[Hashable] = set()
    multiplies: set[Hashable] = set()
    matches: set[Hashable] = set()
    for factor in factors:
        if factor.eval_method.value == "lookup":
            variables.append(columns.get(factor.expr, factor.expr))
        elif factor.eval_method.value == "python":
            expression = _Expression(factor.expr, columns)
            variables += expression.reads(expression.tree)
            as_labels |= expression.labels()
            multiplies |= expression.multiplied()
            matches |= expression.matched()
    if not variables:
        raise FormulaError(f"The term `{parsed}` uses no column of the data. There are {listed(columns)}.")
    if _SEES_HOLES.search(str(parsed)):
        raise FormulaError(
            f"`{parsed}` looks for missing values, but a term is missing wherever a column that it reads is. "
            "Compute it as a column beforehand."
        )
    if sum(factor.eval_method.value != "literal" for factor in factors) > 1:
        multiplies.update(variables)
    roles = frozenset(as_labels), frozenset(multiplies), frozenset(matches)
    return Term(str(parsed), tuple(dict.fromkeys(variables)), parsed, *roles)


def alias(name: Hashable) -> str:
    """A Python name for a column that no function and no other column can share."""
    return f"_column_{str(name).encode().hex()}_"


def aliased(code: str, variables: Iterable[Hashable]) -> str:
    """The Python inside one factor, with each column called by its alias, and truths counted where they are added."""
    expression = _Expression(code, {str(name): name for name in variables})
    names = dict(expression.references(expression.tree))

    class Renamer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if node in names:
                return ast.Name(alias(names[node]))
            node = self.generic_visit(node)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub) and _may_be_truth(node.left):
                node.left = ast.BinOp(ast.Constant(1), ast.Mult(), node.left)  # To NumPy, True + True is True.
            return node

    return ast.unparse(Renamer().visit(expression.tree))


def _may_be_truth(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Compare | ast.Attribute) for part in ast.walk(node))


class _Expression:
    """The Python inside one factor. formulaic's own list of variables misses those inside `center` and `bs`."""

    def __init__(self, code: str, columns: dict[str, Hashable]) -> None:
        self.columns = columns
        # Backticked names become Q("name"), which formulaic reads the same way.
        code = _QUOTED.sub(lambda piece: f"Q({piece[0][1:-1]!r})" if piece[0][0] == "`" else piece[0], code)
        self.tree = ast.parse(code.strip(), mode="eval").body

    def reads(self, node: ast.AST) -> list[Hashable]:
        return [name for _, name in self.references(node)]

    def references(self, node: ast.AST) -> Iterator[tuple[ast.AST, Hashable]]:
        """Each node that stands for a column, with the column's name. As in R, what is called is never a column."""
        from formulaic.transforms import TRANSFORMS

        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(name) if name in self.columns or name not in {*TRANSFORMS, "int", "float", "str"}:
                yield node, self.columns.get(name, name)
            case ast.Call(func=ast.Name("Q"), args=[ast.Constant(quoted), *_]):
                yield node, self.columns.get(str(quoted), quoted)
                return
            case ast.Call(func=ast.Name()):
                children.remove(node.func)
            case ast.Attribute(value=ast.Name(name)) if name in _NAMESPACES:
                return
        for child in children:
            yield from self.references(child)

    def labels(self) -> set[Hashable]:
        match self.tree:
            case ast.Call(func=ast.Name("C"), args=[ast.Name() | ast.Call(func=ast.Name("Q")) as column, *_]):
                return set(self.reads(column))
        return set()

    def matched(self) -> set[Hashable]:
        found: set[Hashable] = set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare(ops=[ast.Eq() | ast.NotEq()]) | ast.Call(func=ast.Attribute(attr="isin")):
                    found.update(self.reads(node))
        return found

    def multiplied(self) -> set[Hashable]:
        found: set[Hashable] = set()
        for node in ast.walk(self.tree):
            match node:
                case ast.BinOp(left, ast.Mult() | ast.Div(), right) if self.reads(left) and self.reads(right):
                    found.update(self.reads(node))
                case ast.BinOp(op=ast.Pow()):
                    found.update(self.reads(node))
                case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name)) if name in _POWERS:
                    found.update(self.reads(node))
        return found
