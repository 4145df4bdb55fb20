"""Single imputation: one value for each hole, and regressions on data so filled."""

from nonresponse.methods.fill.frame import fill

__all__ = ["fill"]
