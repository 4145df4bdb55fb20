"""Which rows are selected, and the columns that the equations are laid over."""
