"""The operator of a statistic's second Hoeffding component, as matrices, and its spectrum."""
