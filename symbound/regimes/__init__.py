"""Statistics as n grows: dominant components, verdicts, rates and phase diagrams."""
