"""Ridge regression on augmented data."""
