"""Before any chain runs: the options, the columns that take part, and their standardised matrix."""
