"""The mathematics behind the rules for scalar kernels."""
