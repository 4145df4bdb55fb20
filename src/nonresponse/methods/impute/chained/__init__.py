"""Chained equations: the plan of a model for each column, and the chains that cycle through them."""
