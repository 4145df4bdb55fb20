"""Heckman's model with a logistic selection error, by maximum likelihood (Olsen 1980).

With L standard logistic and s = sqrt(3) / pi, the standardised residual is u = rho s L plus an independent normal. A
selected row contributes the integral over L > -index of f(L) phi(r) cosh(t), where r = u cosh(t) - s L sinh(t). The
integrand is log-concave, so each side of its mode takes one Gauss-Legendre rule, out to where it has all but vanished.
"""

import math
from dataclasses import dataclass

import numpy as np

from nonresponse.core.bivariate import unit_rule
from nonresponse.core.compiled import Array, kernel
from nonresponse.data.rows import Block
from nonresponse.models.selection.parts.likelihood import QUADRATURE_BOUNDARY, Coupled, Part
from nonresponse.models.selection.parts.links import LOGISTIC_SCALE
from nonresponse.models.selection.parts.model import Selection

_RULE = unit_rule(32)
_DROP = 30.0


@dataclass(frozen=True)
class Logistic(Selection):
    """Replaces the probit of the selected rows by the integral."""

    boundary = QUADRATURE_BOUNDARY

    def given(self, group: int, index: Array, residual: Array, correlation: int) -> Part:
        return Coupled(group, index, residual, correlation, selected_rows)

    @property
    def assumption(self) -> str:
        return "the selection error is logistic, and the outcome's error is a multiple of it plus a normal"


def selected_rows(_: Block, index: Array, u: Array, t: float) -> Array:
    """Relative to phi(u), which the Density part supplies."""
    out = np.empty((10, len(u)))
    _integrate(index, u, t, out)
    return out


@kernel
def _integrand(at: float, centre: float, tilt: float) -> tuple[float, float, float]:
    """The logarithm of f(L) exp(-r^2 / 2) with r = centre - tilt L, its slope, and minus its curvature."""
    odds, r = math.exp(-abs(at)), centre - tilt * at
    slope = tilt * r - math.copysign((1 - odds) / (1 + odds), at)
    return -abs(at) - 2 * math.log1p(odds) - r * r / 2, slope, tilt * tilt + 2 * odds / (1 + odds) ** 2


@kernel
def _mode(centre: float, tilt: float) -> float:
    """From zero, Newton's steps never overshoot."""
    at = 0.0
    for _ in range(60):
        _, slope, curvature = _integrand(at, centre, tilt)
        at += slope / curvature
        if slope * slope < 1e-3 * curvature:
            break
    return at


@kernel
def _edge(mode: float, centre: float, tilt: float, direction: float) -> float:
    top, slope, curvature = _integrand(mode, centre, tilt)
    at = mode + direction * _DROP / (abs(slope) + math.sqrt(_DROP / 2 * curvature))
    for _ in range(60):
        value, slope, _ = _integrand(at, centre, tilt)
        if abs(value - top + _DROP) < 2:
            break
        at -= (value - top + _DROP) / slope
    return at


@kernel
def _integrate(index: Array, u: Array, t: float, out: Array) -> None:
    cosh, sinh = math.cosh(t), math.sinh(t)
    tilt, turn = sinh * LOGISTIC_SCALE, cosh * LOGISTIC_SCALE
    for i in range(u.size):
        centre, limit = cosh * u[i], -index[i]
        mode = max(_mode(centre, tilt), limit)
        top = _integrand(mode, centre, tilt)[0]
        left = max(_edge(mode, centre, tilt, -1.0), limit) if mode > limit else mode
        # Moments of r, and of d, its derivative in t.
        total = by_r = by_rd = by_d = by_rr = by_dd = by_rrd = by_rrdd = 0.0
        for width in (left - mode, _edge(mode, centre, tilt, 1.0) - mode):
            for j in range(_RULE.shape[1] if width else 0):
                at = mode + width * _RULE[0, j]
                r, d = centre - tilt * at, sinh * u[i] - turn * at
                mass = abs(width) * _RULE[1, j] * math.exp(-abs(at) - r * r / 2 - top) / (1 + math.exp(-abs(at))) ** 2
                total, by_r, by_d, by_rd = total + mass, by_r + mass * r, by_d + mass * d, by_rd + mass * r * d
                by_rr, by_dd = by_rr + mass * r * r, by_dd + mass * d * d
                by_rrd, by_rrdd = by_rrd + mass * r * r * d, by_rrdd + mass * (r * d) ** 2
        r, rd, rr = by_r / total, by_rd / total, by_rr / total
        value, slope, _ = _integrand(limit, centre, tilt)
        hazard, r_limit = math.exp(value - top) / total, centre - tilt * limit
        out[0, i] = top + math.log(total * cosh) + u[i] ** 2 / 2
        out[1, i], out[2, i], out[3, i] = hazard, u[i] - cosh * r, sinh / cosh - rd
        out[4, i], out[5, i] = hazard * (slope + hazard), hazard * cosh * (r_limit - r)
        out[6, i] = cosh**2 * (1 - rr + r * r) - 1
        out[7, i] = hazard * (r_limit * (sinh * u[i] - turn * limit) - rd)
        out[8, i] = cosh * ((by_d - by_rrd) / total + r * rd) + sinh * r
        out[9, i] = (by_dd - by_rrdd) / total + rr + rd * rd - 1 / cosh**2
