"""Models in which being observed depends on the value itself. Each file here is one model.

The folders hold what they share, and each uses only those before it: `rows`, `parts`, `results`, `estimators`.
"""
