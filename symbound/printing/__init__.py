"""Results as LaTeX, Markdown and plain text."""
