"""The built-in integration rules. `rule_table` assigns each to a phase."""
