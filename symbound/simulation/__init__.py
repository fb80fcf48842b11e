"""Statistics on arrays, and Monte Carlo."""
