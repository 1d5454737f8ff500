"""The `sources` section."""

from pydantic import Field

from shardmill.config.base import Section, Strings


class SourceConfig(Section):
    files: Strings
    """A glob or a list of them. `**` spans folders, and `{subset}` names one part of the path."""
    text: str = Field("text", min_length=1)
    """The field that holds the text; `a.b` for a nested one."""
    per_line: bool = False
    """Read each line of a text file as a document, instead of the whole file."""
    tokenize: bool = True
    """Whether to write token shards for the whole source."""
