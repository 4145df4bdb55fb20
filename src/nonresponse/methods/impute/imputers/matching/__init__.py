"""Predictive mean matching: the imputers, their search for donors, and the bands that they may match within."""

from nonresponse.methods.impute.imputers.matching.pmm import AdaptiveMatchingImputer, MatchingImputer

__all__ = ["AdaptiveMatchingImputer", "MatchingImputer"]
