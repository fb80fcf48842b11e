"""Moments estimated from rows, without bias and with standard errors."""
