"""Imputations that are compatible with an analysis: its model, its computed terms, and the sampler."""
