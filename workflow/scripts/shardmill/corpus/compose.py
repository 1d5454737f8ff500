"""From whole rows to text, by a source's `text`, `template`, `messages`, `prompt` and the like."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from shardmill.corpus.messages import as_messages, as_tools
from shardmill.corpus.readers import AbsentFields, Bad, Rows, decode, describe, pick
from shardmill.corpus.shard import FileRange
from shardmill.corpus.template import Field, Template, parse_template
from shardmill.corpus.user_code import failure, load_function
from shardmill.errors import ShardmillError
from shardmill.tokenizer.chat import Chat, ChatError, Marked

if TYPE_CHECKING:
    from shardmill.tokenizer.chat_template import ChatTemplate

FILTERED = object()  # in place of a row that the transform dropped
# These are the machine's fault and not the row's, so `bad_rows: skip` must not pass over them.
_FATAL = (OSError, MemoryError, ImportError)


class Composer:
    """One serves all the files of a shard."""

    def __init__(self, source: FileRange, mask: Callable[[Any], Any] = lambda own: own) -> None:
        """`mask` edits a chat's messages and tools before they are rendered."""
        self._source, self._mask = source, mask
        if source.template:
            self._layout, self._fields = template = parse_template(source.template)
            self._text_of: Callable[[Any], Any] = partial(self._fill, template)
        elif source.prompt:
            self._halves = [parse_template(own) for own in (source.prompt, source.completion)]
            self._chat_fields, self._text_of = source.chat_fields(), self._completed
        elif source.transform:
            self._function = load_function(source.transform)
            self._text_of = self._transform
        else:
            self._text_of = self._messages if source.messages else self._field

    def texts_of(self, rows: Rows, file_format: str, absent: AbsentFields) -> Rows:
        self._padded, self._absent = file_format in ("parquet", "arrow"), absent
        if self._source.template and rows.checked and (texts := self._fill_all(rows.values)):
            return rows._replace(values=texts)
        if rows.checked and not self._source.is_composed:
            with suppress(KeyError, TypeError):
                texts = list(map(itemgetter(self._source.field), rows.values))
                return rows._replace(values=texts, checked=set(map(type, texts)) == {str})
        return rows._replace(values=list(map(self._one, rows.values)), checked=False)

    def _one(self, row: Any) -> Any:
        if isinstance(row, dict):
            return self._text_of(row)
        if row is None or isinstance(row, Bad):
            return row
        if self._source.transform:
            return self._transform(row)
        return Bad(f"the row is {describe(row)}, not an object with fields")

    def _field(self, row: dict[str, Any]) -> Any:
        return pick(row, self._source.field)

    def _fill_all(self, rows: list[Any]) -> list[str] | None:
        """The usual batch, in which each field is there and is a string or a whole number."""
        if any(field.indices for field in self._fields):
            return None
        try:
            columns = [list(map(itemgetter(field.name), rows)) for field in self._fields]
        except (KeyError, TypeError):
            return None
        if not all(set(map(type, column)) <= {str, int} for column in columns):
            return None
        layout, blank = self._layout, ("",) * len(columns)
        return [layout % cells if cells != blank else "" for cells in zip(*columns, strict=True)]

    def _completed(self, row: dict[str, Any]) -> Any:
        values = [pick(row, name) for name in self._chat_fields]
        if any(isinstance(value, list) for value in values):
            return self._completed_chat(values[0], values[1], row)
        halves = [self._fill(template, row) for template in self._halves]
        if halves[1] and not halves[0]:  # its fields are blank, but its own words stay
            halves[0] = self._halves[0].layout % (("",) * len(self._halves[0].fields))
        bad = next((half for half in halves if isinstance(half, Bad)), None)
        return bad or Marked.completing(*self._mask(halves))

    def _completed_chat(self, prompt: Any, completion: Any, row: dict[str, Any]) -> Any:
        """As in TRL's conversational datasets. Text alone is the user's, or the assistant's."""
        if isinstance(prompt, Bad) or isinstance(completion, Bad):
            return prompt if isinstance(prompt, Bad) else completion
        prompt, completion = (
            own if isinstance(own, list) else [{"role": role, "content": own}] if own else []
            for own, role in ((prompt, "user"), (completion, "assistant"))
        )
        prompt = [own | {"weight": 0} if isinstance(own, dict) else own for own in prompt]
        return self._chat(prompt + completion, "the prompt and completion", row)

    def _fill(self, template: Template, row: dict[str, Any]) -> Any:
        cells = [self._cell(row, field) for field in template.fields]
        faults = {cell.lacks: cell for cell in cells if isinstance(cell, Bad)}
        if faults and (not self._source.in_dataset or "" in faults):
            return faults.get("") or next(iter(faults.values()))
        for absent in faults.values():
            self._absent.note(absent)
        cells = ["" if isinstance(cell, Bad) else cell for cell in cells]
        return template.layout % tuple(cells) if any(cells) else ""

    def _cell(self, row: dict[str, Any], field: Field) -> str | Bad:
        value = pick(row, field.name)
        for index in field.indices:
            if value is None or isinstance(value, Bad):
                break
            if not isinstance(value, list) or not -len(value) <= index < len(value):
                return Bad(f"`{field.name}` has no item {index}")
            value = value[index]
        if isinstance(value, list | dict):
            return Bad(f"`{field.name}` is {describe(value)}, which only a `transform` can word")
        if isinstance(value, bytes):
            return decode(value)
        return value if isinstance(value, Bad) else "" if value is None else str(value)

    def _messages(self, row: dict[str, Any]) -> Any:
        field = self._source.messages
        if isinstance(value := pick(row, field), Bad):
            return value
        if field not in row:  # `request.tools` is beside `request.messages`
            row = row | (pick(row, field.rpartition(".")[0]) or {})
        return self._chat(value, f"`{field}`", row)

    def _transform(self, row: Any) -> Any:
        name = self._source.transform
        try:
            value = self._function(row)
        except Exception as error:
            return Bad(failure(name, error), fatal=isinstance(error, _FATAL))
        if isinstance(value, list):
            return self._chat(value, f"what {name} returned", row if isinstance(row, dict) else {})
        if isinstance(value, dict) and "messages" in value:
            return self._chat(value["messages"], f"what {name} returned", value)
        if isinstance(value, dict) and value.keys() >= {"prompt", "completion"}:
            halves = [value["prompt"], value["completion"]]
            if set(map(type, halves)) != {str}:
                return self._completed_chat(halves[0], halves[1], value)
            return Marked.completing(*self._mask(halves))
        if value is None or isinstance(value, str):
            return FILTERED if value is None else value
        return Bad(f"{name} returned {describe(value)}, not text, a chat or None")

    def _chat(self, value: Any, name: str, beside: dict[str, Any]) -> Any:
        fields = {field: beside.get(field) for field in self._source.optional_fields()}
        try:
            messages = as_messages(value, name, fields.get("system"), self._padded)
            tools = as_tools(fields.get("tools"), self._padded)
        except ChatError as error:
            return Bad(str(error))
        if not messages:
            return None
        messages, tools = self._mask([messages, tools])
        if not self._source.tokenizer:
            return Chat.untemplated(messages)
        template = self._chat_template
        try:
            return template.render(messages, tools, self._source.with_loss)
        except ChatError as error:
            return Bad(str(error))
        except Exception as error:
            cause = f"the chat template failed: {str(error)[:500]}"
            fatal = isinstance(error, (*_FATAL, ShardmillError))
            if fields.get("system") and not fatal:
                cause += " (`system: false` ignores the `system` field)"
            return Bad(cause, fatal=fatal)

    @cached_property
    def _chat_template(self) -> "ChatTemplate":
        from shardmill.tokenizer.chat_template import ChatTemplate

        return ChatTemplate(self._source.tokenizer)
