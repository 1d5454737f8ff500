"""Sources: which files they are, and how their rows become text."""
