"""Definite integrals as numbers, each with an estimate of its error.

`cylindrical_decomposition` splits the range where the integrand is not smooth, `product_rules` sums
over one cell in `log_scaled_floats` until two grids agree, and `integrator` combines them.
"""
