"""Leading terms, as n grows."""
