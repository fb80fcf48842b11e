"""Reports: a derivation that a referee can follow, and the script that regenerates it."""
