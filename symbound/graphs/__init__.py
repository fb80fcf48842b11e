"""Counts of small subgraphs in random graphs."""
