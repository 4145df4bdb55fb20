"""Random draws of parameters and errors, on plain arrays."""
