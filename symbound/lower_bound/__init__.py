"""The constructions that show the rates of Gaussian universality to be tight."""
