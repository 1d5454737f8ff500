"""The `mixes` section."""

from shardmill.config.base import Section


class MixConfig(Section):
    pass
