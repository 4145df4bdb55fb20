"""What a chain hands back."""

from collections.abc import Hashable
from dataclasses import dataclass

from nonresponse.core.compiled import Array


@dataclass(frozen=True)
class Draws:
    """A chain's last values for each column's holes, and their mean and standard deviation after every cycle."""

    values: dict[Hashable, Array]
    traces: dict[Hashable, Array]


def mean_and_sd(values: Array) -> tuple[float, float]:
    mean = values.sum() / len(values)
    deviations = values - mean
    return mean, (deviations @ deviations / len(values)) ** 0.5
