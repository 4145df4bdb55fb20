"""What is needed to judge a set of response weights."""

from dataclasses import dataclass

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.data.rows import Blocks, Sample
from nonresponse.errors import counted, listed
from nonresponse.methods.weighting.propensity import Propensity


@dataclass(frozen=True)
class Diagnostics:
    """`effective_n` is Kish's, of the sampling weights times 1/p. `largest_weight` is that of 1/p alone."""

    effective_n: float
    largest_weight: float
    trimmed: int
    notes: list[str]

    @classmethod
    def of(cls, sample: Sample, blocks: Chunks[Blocks], model: Propensity) -> "Diagnostics":
        parts = np.array(list(blocks.map(_weight_summary, model)))
        total, squares, trimmed, certain = parts[:, :4].sum(axis=0)
        effective, (largest, heaviest) = total**2 / squares, parts[:, 4:].max(axis=0)
        notes = []
        if not sample.sizes[1]:
            notes.append("Every row responds, so every response weight is 1.")
        elif certain and model.separated:
            notes.append(f"Response is certain in {counted(certain)}, which keep a response weight of 1.")
        if model.redundant:
            names = listed(sample.names[column] for column in model.redundant)
            notes.append(f"The response model leaves out {names}, which its other terms make redundant.")
        if model.cap < np.inf:
            notes.append(f"{counted(trimmed, 'weight')} trimmed to {model.cap:g}, which trades bias for variance.")
        if heaviest > 0.05 * total and heaviest > 10 * total / sample.sizes[0]:
            notes.append(
                f"One respondent carries {heaviest / total:.0%} of the weight, so estimates and their errors are "
                "unstable. Simplify the response model, or give `trim`."
            )
        return cls(float(effective), float(largest), int(trimmed), notes)


def _weight_summary(blocks: Blocks, model: Propensity) -> list[float]:
    weights = model.weights(blocks[0].values)
    full = weights * blocks[0].weight
    counts = [(weights >= model.cap).sum(), (weights == 1).sum()]
    return [full.sum(), float(full @ full), *counts, weights.max(initial=0), full.max(initial=0)]
