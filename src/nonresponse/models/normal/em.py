"""Maximum likelihood for the mean and covariance, by EM."""

from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.convergence import Convergence
from nonresponse.core.em import accelerate
from nonresponse.errors import ConvergenceError, IdentificationError, listed
from nonresponse.models.normal.conditional import Normal
from nonresponse.models.normal.incomplete import Incomplete

# A column with less of its variance than this unexplained by the others is their exact combination.
_SINGULAR = 1e-9
_LANCZOS_STEPS = 100


@dataclass(frozen=True)
class NormalFit:
    """The fitted law of the standardised columns. `llf` and the path in `convergence` are those of the data."""

    data: Incomplete
    law: Normal
    llf: float
    convergence: Convergence | None
    ridge: float = 0.0


def fit_em(
    data: Incomplete,
    *,
    start: Normal | None = None,
    ridge: float = 0.0,
    tolerance: float = 1e-7,
    max_iterations: int | None = None,
) -> NormalFit:
    """Refuses data whose covariance heads to singular, unless `ridge` rows of uncorrelated prior data prevent that."""
    if not ridge:
        data.check_regressions()
    em = _NormalEM(data, ridge)
    size = len(data.names)
    first = np.eye(size + 1, size, -1).ravel() if start is None else np.append(start.mean, start.cov)
    try:
        found = accelerate(em.update, first, distance=em.distance, tolerance=tolerance, max_iterations=max_iterations)
    except ConvergenceError as error:
        mean, cov = em.unpack(error.last)
        # EM nears a singular covariance too slowly to arrive, so the default cap can run out first.
        if (not max_iterations and np.linalg.eigvalsh(cov)[0] < 1e-4) or error.convergence.status == "stalled":
            raise singular(data, cov) from None
        error.last = data.restore_moments(mean, cov)
        raise
    law = Normal.of(*em.unpack(found.point))
    assert law is not None
    convergence = data.restore_path(found.convergence)
    return NormalFit(data, law, data.restore_llf(found.value - em.prior(law)), convergence, ridge)


def em_rate(fit: NormalFit) -> float:
    """What is left of the error after a plain EM step near the maximum: the worst fraction of missing information.

    It is the largest eigenvalue of the update's Jacobian, which is symmetric in coordinates that make the complete
    information the identity. Lanczos' method finds it from differences of the update, with no information matrix.
    """
    data, law = fit.data, fit.law
    if not data.has_holes.any():
        return 0.0
    em, size, step = _NormalEM(data, fit.ridge), len(law.mean), 1e-4
    centre, root = np.vstack([law.mean, law.cov]).ravel(), np.asarray(np.linalg.inv(law.whitener), float)
    metric = np.repeat([1.0, (0.5 + 0.5 * fit.ridge / data.weight) ** 0.5], [size, size**2])

    def jacobian_times(direction: Array) -> Array:
        move = step * _transform(root, direction / metric)
        ahead, behind = em.update(centre + move), em.update(centre - move)
        assert ahead is not None and behind is not None
        return metric * _transform(law.whitener, ahead[0] - behind[0]) / (2 * step)

    following = _transform(np.eye(size), np.random.default_rng(0).normal(size=len(centre)))
    basis, projected, rate = [], np.zeros((_LANCZOS_STEPS, _LANCZOS_STEPS)), 0.0
    for k in range(_LANCZOS_STEPS):
        basis.append(following / np.linalg.norm(following))
        following = jacobian_times(basis[k])
        for i, vector in enumerate(basis):
            projected[k, i] = vector @ following
            following -= projected[k, i] * vector
        values, vectors = np.linalg.eigh(projected[: k + 1, : k + 1])
        rate = float(values[-1])
        if np.linalg.norm(following) * abs(vectors[-1, -1]) < 1e-5:  # A bound on the distance to an eigenvalue.
            break
    return min(max(rate, 0.0), 1.0)


def _transform(matrix: Array, change: Array) -> Array:
    """A change in (mean, covariance), for the variables `matrix` @ x."""
    rows = change.reshape(-1, len(matrix)) @ matrix.T
    square = matrix @ rows[1:]
    return np.append(rows[0], (square + square.T) / 2)


class _NormalEM:
    """Parameters are the mean followed by the rows of the covariance. `law` is that of the last update's start."""

    def __init__(self, data: Incomplete, ridge: float) -> None:
        self.data, self.ridge = data, ridge
        self.size = len(data.names)
        self.law: Normal

    def unpack(self, point: Array) -> tuple[Array, Array]:
        return point[: self.size], point[self.size :].reshape(self.size, self.size)

    def prior(self, law: Normal) -> float:
        return -0.5 * self.ridge * (law.log_det + float(law.padded_precision.trace())) if self.ridge else 0.0

    def update(self, point: Array) -> tuple[Array, float] | None:
        if (law := Normal.of(*self.unpack(point))) is None:
            return None
        self.law = law
        cross, value = self.data.expected(law)
        cross /= cross[0, 0]
        shift = cross[0, 1:]
        new = np.empty((self.size + 1, self.size))
        new[0], new[1:] = law.mean + shift, cross[1:, 1:] - shift[:, None] * shift
        if self.ridge:
            new[1:] += (np.eye(self.size) - new[1:]) * self.ridge / (self.data.weight + self.ridge)
        return new.ravel(), value + self.prior(law)

    def distance(self, old: Array, new: Array) -> float:
        """The step from the law last updated, whitened so that a small variance cannot hide its shrinking."""
        inflation = float((self.law.padded_precision.diagonal()[1:] * self.law.cov.diagonal()).max())
        if inflation * _SINGULAR > 1 or self.law.cov.diagonal().min() < _SINGULAR**2:
            raise singular(self.data, self.law.cov)
        step = (new - old).reshape(self.size + 1, self.size) @ self.law.whitener.T
        step[1:] = self.law.whitener @ step[1:]
        return max(float(np.abs(step).max()) - 2e-14 * inflation, 0.0)  # Less what rounding alone moves.


def singular(data: Incomplete, cov: Array) -> IdentificationError:
    sd = np.sqrt(np.maximum(cov.diagonal(), 1e-300))
    direction = np.abs(np.linalg.eigh(cov / np.outer(sd, sd))[1][:, 0])
    columns = np.flatnonzero(direction > 1e-3 * direction.max()).tolist()
    counts = ", ".join(f"{data.sample.observed[column]:,.0f}" for column in columns[:12])
    return IdentificationError(
        f"The covariance heads to singular: {listed(data.names[column] for column in columns)} (observed in {counts} "
        f"of {data.sample.nobs:,} rows) are exactly collinear, or are observed together in too few rows. " + data.remedy
    )
