"""The `symbound` command."""
