"""The `sources` section."""

from typing import Self

from pydantic import Field, field_serializer, field_validator, model_validator

from shardmill.config.base import Section, Strings, Text
from shardmill.corpus.template import parse_template
from shardmill.urls import has_credentials, redact


class DatasetSource(Section):
    """The arguments of `datasets.load_dataset`."""

    path: str = Field(min_length=1)
    """A Hub id, a dataset's folder, a `save_to_disk` folder, or json, csv, parquet, arrow, text."""
    name: Text | None = None
    """The dataset's configuration."""
    data_dir: Text | None = None
    """The folder within the dataset to read."""
    data_files: str | list[str] | dict[str, str | list[str]] | None = None
    """The files within the dataset to read: a glob, a list, or either by split."""
    revision: Text | None = None
    """The branch, tag or commit of a Hub dataset."""
    split: str = "train"
    """A split, a slice such as `train[5%:10%]`, or a sum such as `train+test`."""

    @model_validator(mode="after")
    def _no_credentials(self) -> Self:
        if any(map(has_credentials, [self.path, self.data_dir or "", *self.patterns()])):
            raise ValueError("a URL with a password or a query belongs under `files`")
        return self

    def patterns(self) -> list[str]:
        files = self.data_files
        groups = files.values() if isinstance(files, dict) else [files or []]
        return [p for group in groups for p in ([group] if isinstance(group, str) else group)]


class SourceConfig(Section):
    files: Strings | None = None
    """Globs or URLs. `**` spans folders, and `{subset}` names one part of the path."""
    dataset: DatasetSource | None = None
    """A Hugging Face dataset, instead of `files`."""
    text: str = Field("text", min_length=1)
    """The field that holds the text; `a.b` for a nested one."""
    template: str | None = None
    """Text with fields in braces, such as "{question}\\n{answer}"."""
    messages: str | None = Field(None, min_length=1)
    """The field that holds a chat, which the chat template renders."""
    tools: bool = True
    """Whether a `tools` field beside a chat is given to the chat template."""
    system: bool = True
    """Whether a `system` field beside a chat becomes its first message."""
    transform: str | None = Field(None, min_length=1)
    """`file.py:function`, from a row to text, a chat, or None to drop it."""
    reader: str | None = Field(None, min_length=1)
    """`file.py:function`, from a file's path to its documents."""
    per_line: bool = False
    """Read each line of a text file as a document, instead of the whole file."""
    delimiter: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    """The character between the cells of a table, if its extension and header do not tell."""
    quotes: bool = True
    """Whether a table's cells may be quoted. With false, a quotation mark is always text."""
    tokenize: bool = True
    """Whether to write token shards for the whole source."""

    @field_validator("template")
    @classmethod
    def _valid_template(cls, template: str | None) -> str | None:
        if template is not None:
            parse_template(template)
        return template

    @field_validator("transform", "reader")
    @classmethod
    def _names_a_function(cls, value: str | None) -> str | None:
        path, _, function = (value or "").rpartition(":")
        if value and not (path and function.isidentifier()):
            raise ValueError(f"write `{value}` as a file and a function, like rows.py:as_text")
        return value

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.files is None) == (self.dataset is None):
            raise ValueError("give `files` or `dataset`" + (", not both" if self.files else ""))
        ways = [] if self.text == "text" else ["text"]
        ways += [key for key in ("template", "messages", "transform") if getattr(self, key)]
        if len(ways) > 1:
            raise ValueError(f"give `{ways[0]}` or `{ways[1]}`, not both")
        if not (self.messages or self.transform or (self.tools and self.system)):
            raise ValueError("`tools` and `system` go with `messages` or a `transform`")
        for key in ("reader", "per_line", "delimiter") if self.dataset else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` goes with `files`; a dataset says how it is read")
        return self

    @field_serializer("files")
    def _without_credentials(self, files: list[str] | None) -> list[str] | None:
        return files and [redact(pattern) for pattern in files]
