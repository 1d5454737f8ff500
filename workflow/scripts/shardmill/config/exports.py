"""The `exports` section."""

from shardmill.config.base import Section


class ExportConfig(Section):
    pass
