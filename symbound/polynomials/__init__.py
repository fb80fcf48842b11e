"""Polynomials of independent variables."""
