"""The theorems: their bounds, hypotheses and rates."""
