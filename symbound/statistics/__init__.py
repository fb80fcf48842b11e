"""U-statistics, V-statistics, their linear combinations, and named kernels and statistics."""
