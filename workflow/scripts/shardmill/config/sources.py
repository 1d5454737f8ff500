"""The `sources` section."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from shardmill.config.base import Section, Strings, Text, as_list
from shardmill.config.filters import FilterConfig
from shardmill.corpus.filetypes import ARCHIVES, FORMATS, USUAL_NAMES
from shardmill.corpus.template import as_template, parse_template
from shardmill.corpus.user_code import require_reference
from shardmill.urls import has_credentials, redact
from shardmill.wildcards import require_plain_choices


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
    """Globs or URLs. `**` spans folders, `{a,b}` is either, and `{subset}` names a subset."""
    dataset: DatasetSource | None = None
    """A Hugging Face dataset, instead of `files`."""
    text: str = Field("text", min_length=1)
    """The field that holds the text; `a.b` for a nested one."""
    template: str | None = None
    """Text with fields in braces, such as "{question}\\n{answer}"."""
    messages: str | None = Field(None, min_length=1)
    """The field that holds a chat, which the chat template renders."""
    prompt: str | None = None
    """What has no loss: a field, or text with fields in braces. It goes with `completion`."""
    completion: str | None = Field(None, min_length=1)
    """What follows the prompt and has loss: a field, or text with fields in braces."""
    tools: bool = True
    """Whether a `tools` field beside a chat is given to the chat template."""
    system: bool = True
    """Whether a `system` field beside a chat becomes its first message."""
    transform: str | None = Field(None, min_length=1)
    """`file.py:function`, from a row to text, a chat, or None to drop it."""
    reader: str | None = Field(None, min_length=1)
    """`file.py:function`, from a file's path to its documents."""
    format: str | None = None
    """How to read the files, or an archive's members, whatever their extensions."""
    members: str | None = Field(None, min_length=1)
    """A pattern for the members of an archive that are read."""
    bundle: bool = False
    """Join many small files into one shard. Text files that are one document each always are."""
    rows: str | None = Field(None, min_length=1)
    """Where a JSON file keeps its rows, such as `data.paragraphs`."""
    separator: Literal[False] | Text | None = None
    """The line that parts the documents of a text file; "" for blank lines, false for none."""
    per_line: bool = False
    """Read each line of a text file as a document, instead of the whole file."""
    delimiter: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    """The character between the cells of a table, if its extension and header do not tell."""
    quotes: bool = True
    """Whether a table's cells may be quoted. With false, a quotation mark is always text."""
    filters: list[FilterConfig] = []
    """Rules that drop or edit rows, in order. A bare name takes the published thresholds."""
    frozen: bool = False
    """Take the source as it was last built, without looking at its files."""
    tokenize: bool = True
    """Whether to write token shards for the whole source."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and f".{(name := name.lower().lstrip('.'))}" not in FORMATS | ARCHIVES:
            raise ValueError(f"`{name}` is not a format. Choose from {USUAL_NAMES}, or zip or tar")
        return name

    @field_validator("separator", mode="before")
    @classmethod
    def _one_line(cls, value: Any) -> Any:
        """The line breaks around it, as in "\\n\\n", are left out."""
        if value is True or (isinstance(value, str) and len(value.strip().splitlines()) > 1):
            raise ValueError('give the one line that parts documents, or "" for blank lines')
        if isinstance(value, str) and re.fullmatch(r"(\\[rn])+.*", value):
            raise ValueError("YAML reads \\n as a line break only inside double quotes")
        return (value.lower() != "false" and value.strip()) if isinstance(value, str) else value

    @field_validator("files", "members")
    @classmethod
    def _plain_choices(cls, patterns: Any) -> Any:
        for pattern in as_list(patterns or []):
            require_plain_choices(redact(pattern))
        return patterns

    @field_validator("template")
    @classmethod
    def _valid_template(cls, template: str | None) -> str | None:
        if template is not None:
            parse_template(template)
        return template

    @field_validator("prompt", "completion")
    @classmethod
    def _field_or_template(cls, value: str | None) -> str | None:
        if value is not None:
            parse_template(as_template(value))
        return value

    @field_validator("transform", "reader")
    @classmethod
    def _names_a_function(cls, value: str | None) -> str | None:
        if value:
            require_reference(value)
        return value

    @field_validator("filters", mode="before", json_schema_input_type=list[FilterConfig | str])
    @classmethod
    def _in_order(cls, value: Any) -> Any:
        """Also as keys of a mapping, and with lists within the list, as YAML's aliases give."""
        if isinstance(value, dict):
            return [{name: keys} for name, keys in value.items()]
        return [own for item in as_list(value or []) for own in as_list(item)]

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.files is None) == (self.dataset is None) and (self.files or not self.frozen):
            raise ValueError("give `files` or `dataset`" + (", not both" if self.files else ""))
        ways = [] if self.text == "text" else ["text"]
        ways += [
            key for key in ("template", "messages", "prompt", "transform") if getattr(self, key)
        ]
        if (self.prompt is None) != (self.completion is None):
            raise ValueError("`prompt` and `completion` go together")
        if len(ways) > 1:
            raise ValueError(f"give `{ways[0]}` or `{ways[1]}`, not both")
        if not (self.messages or self.prompt or self.transform or (self.tools and self.system)):
            raise ValueError("`tools` and `system` go with `messages` or a `transform`")
        has_c4 = any(own.as_filter()[0] == "c4" for own in self.filters)
        if has_c4 and (self.messages or self.prompt):
            raise ValueError("the filter `c4` removes lines, which would break a chat or a prompt")
        if self.per_line and isinstance(self.separator, str):
            raise ValueError("give `per_line` or `separator`, not both")
        cuts = ("format", "members", "rows", "separator")
        for key in ("reader", "per_line", "delimiter", *cuts):
            if getattr(self, key) not in (None, False) and self.dataset:
                raise ValueError(f"`{key}` goes with `files`; a dataset says how it is read")
            if getattr(self, key) is not None and self.reader and key in cuts:
                raise ValueError(f"give `reader` or `{key}`, not both")
        return self

    @field_serializer("files")
    def _without_credentials(self, files: list[str] | None) -> list[str] | None:
        return files and [redact(pattern) for pattern in files]
