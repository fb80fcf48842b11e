"""Numeric views: statistics with values for their parameters, as `at` returns them."""
