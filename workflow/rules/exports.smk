# The `exports` section.
