"""A fitted selection model, and what can be asked of it."""
