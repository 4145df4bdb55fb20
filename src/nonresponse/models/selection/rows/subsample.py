"""Seeded subsamples that stand in for large data while a search finds its way."""

from collections.abc import Mapping

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array
from nonresponse.core.random import stream
from nonresponse.data.rows import Block, Blocks, Sample

_OUTLYING = 4.0


def subsample(
    blocks: Chunks[Blocks], sample: Sample, size: int, residuals: Mapping[int, Array] | None = None
) -> Chunks[Blocks] | None:
    """About `size` rows of each group, weighted to keep the groups' proportions. None if that saves little.

    `residuals` gives some groups a standardised residual, as a linear form. Rows where it is far out are all kept,
    since two such rows in a million can decide which peak is the highest.
    """
    share = np.minimum(size / np.maximum(sample.sizes, 1), 1)
    if share @ sample.sizes > sample.nobs / 3:
        return None
    parts = list(blocks.map(_draw, share, residuals or {}))
    return Chunks([tuple(_join([piece for part in parts for piece in part[group]]) for group in range(len(share)))])


def _draw(blocks: Blocks, share: Array, residuals: Mapping[int, Array]) -> list[list[Block]]:
    # The largest group's rows count once, so that the likelihood is no sharper than so few rows can make it.
    rng, least, drawn = stream(0), share.min(), []
    for group, block in enumerate(blocks):
        at = np.sort(rng.choice(len(block), int(np.ceil(len(block) * share[group])), replace=False, shuffle=False))
        pieces = []
        if group in residuals:
            outlying = np.abs(residuals[group] @ block.values) > _OUTLYING
            at = at[~outlying[at]]
            pieces.append(block.take(np.flatnonzero(outlying), least))
        drawn.append([*pieces, block.take(at, least / share[group])])
    return drawn


def _join(blocks: list[Block]) -> Block:
    values, weight, response = zip(*((block.values, block.weight, block.response) for block in blocks), strict=True)
    return Block(np.hstack(values), np.hstack(weight), np.hstack(response))
