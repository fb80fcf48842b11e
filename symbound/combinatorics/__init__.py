"""Combinatorial algorithms on plain data, shared by every layer."""
