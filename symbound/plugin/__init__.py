"""Functions of the sample mean: Taylor terms, moments, expansions and the delta method."""
