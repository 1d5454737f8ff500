"""The `datasets` section."""

from shardmill.config.base import Section


class DatasetConfig(Section):
    pass
