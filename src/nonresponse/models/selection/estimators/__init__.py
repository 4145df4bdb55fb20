"""The ways to fit a selection model."""
