"""Every value is drawn as a quantile of one uniform number, so runs that differ only in `delta` stay in step."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp, pdtr, pdtrik

from nonresponse.core.compiled import Array


def uniforms(rng: np.random.Generator, *shape: int) -> Array:
    """Never exactly zero, so that quantiles are finite."""
    return np.maximum(rng.random(shape), 1e-300)


def split(uniform: Array) -> tuple[Array, Array]:
    """Two independent uniforms from the leading and the trailing bits of one."""
    trailing, leading = np.modf(uniform * 2.0**26)
    return (leading + 0.5) / 2.0**26, trailing + 2.0**-29


def truncated(low: Array | float, high: Array, uniform: Array) -> Array:
    """Quantiles of a standard normal between two bounds. Worked in logs in the lower tail, so any distance is safe."""
    flip = low > -high
    near, far = log_ndtr(np.where(flip, -low, high)), log_ndtr(np.where(flip, -high, low))
    share = np.clip(np.where(flip, 1 - uniform, uniform), 1e-16, 1 - 1e-16)
    return np.where(flip, -1, 1) * ndtri_exp(near + np.log(share + (1 - share) * np.exp(far - near)))


def poisson(mean: Array, uniform: Array) -> Array:
    """Quantiles of Poisson laws. The continuous inverse can round one count too high."""
    mean = np.maximum(mean, 1e-12)
    above = np.ceil(pdtrik(uniform, mean))
    return np.where((above > 0) & (pdtr(np.maximum(above - 1, 0), mean) >= uniform), above - 1, above)
