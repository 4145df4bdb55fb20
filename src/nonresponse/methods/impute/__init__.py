"""Multiple imputation. `impute.py` is the way in, and each part below imports only from those after it.

- `chained/` and `joint.py` run the chains: a regression for each column in turn, or one normal model.
- `compatible/` keeps the draws true to the products and powers of an analysis.
- `imputers/` has one model of a column in each file.
- `setup/` checks the options against the data, and encodes the columns.
- `draws/` draws parameters and errors, on plain arrays.
"""
