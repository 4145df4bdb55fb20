"""The order of a selection model's parameters, and the maps from those searched over to those reported."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.models.linear import Linear


@dataclass(frozen=True)
class Parameters:
    """Each equation's coefficients, then the `sigmas`, then the `rhos`.

    `sigmas` maps each scale parameter to the equation whose outcome gives it its unit. The same order holds for
    Olsen's parameters (theta), the standardised natural ones, and those in the data's units.
    """

    equations: dict[str, Linear]
    sigmas: dict[str, str] = field(default_factory=dict)
    rhos: Sequence[str] = ()

    @cached_property
    def terms(self) -> list[Hashable]:
        coefficients = [(name, label) for name, equation in self.equations.items() for label in equation.labels]
        return [*coefficients, *(("error", name) for name in (*self.sigmas, *self.rhos))]

    @cached_property
    def spans(self) -> dict[str, slice]:
        spans, start = {}, 0
        for name, equation in self.equations.items():
            spans[name] = slice(start, start := start + len(equation.labels))
        return spans

    def place(self, name: str) -> int:
        """Of a sigma or a rho."""
        return self.terms.index(("error", name))

    @property
    def scales(self) -> dict[Hashable, str]:
        logs: dict[Hashable, str] = {("error", name): "log" for name in self.sigmas if name.startswith("sigma")}
        return logs | {("error", name): "atanh" for name in self.rhos}

    def index(self, equation: str) -> Array:
        """The linear form of an equation's index."""
        basis = self.equations[equation].basis
        form = np.zeros((len(basis), len(self.terms)))
        form[:, self.spans[equation]] = basis
        return form

    def residual(self, sigma: str) -> Array:
        """The linear form of u = tau y - x b."""
        form = -self.index(self.sigmas[sigma])
        form[:, self.place(sigma)] = self.equations[self.sigmas[sigma]].target
        return form

    def natural(self, theta: Array) -> tuple[Array, Array]:
        """The standardised beta, gamma, sigma and rho, with their Jacobian in theta."""
        values, jacobian = theta.copy(), np.eye(len(theta))
        for name, equation in self.sigmas.items():
            at, span = self.place(name), self.spans[equation]
            sigma = values[at] = 1 / theta[at]
            values[span] *= sigma
            jacobian[span, span] *= sigma
            jacobian[span, at], jacobian[at, at] = -sigma * values[span], -(sigma**2)
        for at in map(self.place, self.rhos):
            values[at], jacobian[at, at] = np.tanh(theta[at]), np.cosh(theta[at]) ** -2
        return values, jacobian

    def olsen(self, natural: Array) -> Array:
        """The inverse of `natural`."""
        theta = natural.copy()
        for name, equation in self.sigmas.items():
            theta[self.place(name)] = 1 / natural[self.place(name)]
            theta[self.spans[equation]] *= theta[self.place(name)]
        for at in map(self.place, self.rhos):
            theta[at] = np.arctanh(natural[at])
        return theta

    def restore(self, natural: Array) -> tuple[Array, Array]:
        """Natural parameters in the data's units, with their Jacobian."""
        values, jacobian = natural.copy(), np.eye(len(natural))
        for name, span in self.spans.items():
            values[span], jacobian[span, span] = (
                self.equations[name].restore(natural[span]),
                self.equations[name].jacobian,
            )
        for name, equation in self.sigmas.items():
            at = self.place(name)
            jacobian[at, at] = self.equations[equation].unit
            values[at] *= jacobian[at, at]
        return values, jacobian
