"""Balls around the nodes that are not elementary. Each module registers its nodes by type."""
