"""Moments as sums over the ways in which copies of a kernel share indices."""
