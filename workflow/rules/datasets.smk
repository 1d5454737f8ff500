# The `datasets` section.
