# The `mixes` section.
