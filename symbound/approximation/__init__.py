"""Approximating laws."""
