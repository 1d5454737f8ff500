"""The shapes that chats come in, and templates that would lose a part of one."""

import csv
import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from corpus import jsonl
from reading import rows_of
from shardmill.config.sources import SourceConfig

TOOLS = "{% for t in tools or [] %}[tool {{ t.function | tojson }}]{% endfor %}"
THOUGHT = "{% if m.reasoning %}({{ m.reasoning }}){% endif %}"


def template(text="m.content", arguments="c.function.arguments | tojson", each="", calls=""):
    call = f"<{{{{ c.function.name }}}} {{{{ {arguments} }}}}>"
    return (
        f"{TOOLS}{{% for m in messages {each} %}}[{{{{ m.role }}}} {THOUGHT}{{{{ {text} }}}}"
        f"{{% for c in (m.tool_calls or []){calls} %}}{call}{{% endfor %}}]{{% endfor %}}"
    )


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


WEIGH = {"name": "weigh", "arguments": {"sack": "é"}}
AS_TEXT = WEIGH | {"arguments": '{"sack": "é"}'}
ANSWER = {"role": "tool", "content": "42"}


@pytest.fixture
def render(project, monkeypatch):
    """A function that gives each row's rendering, or the cause of each bad row."""
    project.write("data/x.jsonl", jsonl(["a"]))
    project.build()
    monkeypatch.chdir(project.folder)

    def rendered(row, jinja=None, files="rows.jsonl", **settings):
        project.write("rows.jsonl", json.dumps({"chat": row} if isinstance(row, list) else row))
        project.write("results/tokenizer/chat_template.jinja", jinja or template())
        bad = []
        rows = rows_of(files, bad.append, **{"messages": "chat"} | settings)
        texts = [text for batch in rows for text in batch.texts]
        return "\n".join([f"bad: {row['cause']}" for row in bad] or texts)

    return rendered


def test_parts_are_joined_and_given_as_the_template_reads_them(render):
    question = [{"type": "text", "text": "H"}, {"type": "text", "text": None, "value": "i"}]
    answer = [{"type": "reasoning", "value": "hm"}, {"type": "text", "value": "Yes"}]
    for text in ("m.content", "m.content[0].text", "m.content | join('', 'text')"):
        rendered = render([user(question), assistant(answer)], template(text))
        assert rendered == "[user Hi][assistant (hm)Yes]"


@pytest.mark.parametrize(
    "call",
    [
        assistant(None, tool_calls=[{"type": "function", "function": WEIGH}]),
        assistant(None, tool_calls=[{"id": "1", "function": AS_TEXT}]),
        assistant("", tool_calls=json.dumps([WEIGH])),
        assistant(None, function_call=AS_TEXT),
        {"role": "assistant", "tool_calls": [WEIGH]},
        {"from": "function_call", "value": json.dumps(WEIGH)},
        {"from": "function_call", "value": json.dumps([AS_TEXT])},
    ],
)
def test_calls_are_given_as_the_template_reads_them(render, call):
    for way in ("{} | tojson", "'' + {}", "{}", "dict({}.items()) | tojson"):
        jinja = template("(m.name or '') + m.content", way.format("c.function.arguments"))
        assert render([call, ANSWER], jinja) == '[assistant <weigh {"sack": "é"}>][tool weigh42]'


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            [user([{"type": "image", "url": "a.png"}])],
            "message 0 of `chat` has a part of type `image`",
        ),
        ([user([{"url": "a.png"}])], "has a part with no text"),
        ([assistant("", tool_calls=[WEIGH | {"arguments": "{sack"}])], "not a JSON object: {sack"),
        ([{"from": "function_call", "value": "weigh()"}], "tool call that is a string that is not"),
        ({"chat": [user("a")], "tools": ["saw"]}, "`name`: saw (`tools: false` ignores"),
        ({"chat": [user("a")], "system": 5}, "`system` holds a number, not text (`system: false`"),
    ],
)
def test_what_is_not_text_or_a_function_is_a_bad_row(render, row, cause):
    assert cause in render(row)


@pytest.mark.parametrize(
    ("jinja", "cause"),
    [
        # Each thing that these leave out has a text that is elsewhere in the rendering.
        (template(each="if m.role != 'tool'"), "leaves out message 3, whose role is `tool`"),
        (template(each="if m.role != 'system'"), "`system` (`system: false` ignores"),
        (template(calls="[:1]"), "leaves out a tool call in message 2"),
        (template(arguments="''"), "leaves out the arguments of a tool call"),
        (template().removeprefix(TOOLS), "leaves out `tools` (`tools: false` ignores"),
        (template(arguments="c.function.arguments | string | tojson"), "mangles"),
        (
            template("m.content | replace('  ', ' ')"),
            "changes or leaves out the text of the `user`",
        ),
        ("{{ raise_exception('no system') }}", "failed: no system (`system: false` ignores"),
    ],
)
def test_a_chat_that_the_template_would_not_show_whole_is_a_bad_row(render, jinja, cause):
    chat = [user("weigh  é"), assistant("", tool_calls=[WEIGH] * 2), ANSWER, assistant("42")]
    row = {"chat": chat, "system": "42", "tools": [{"name": "weigh"}]}
    assert not render(row).startswith("bad")
    assert cause in render(row, jinja)


def test_a_template_may_trim_quote_and_drop_reasoning_but_no_more(render):
    jinja = template("m.content.split('</think>')[-1] | trim | tojson").replace(THOUGHT, "")
    chat = [user(' "a"\nb '), assistant("<think>hm</think> c"), assistant("d", thinking="hm")]
    assert render(chat, jinja) == r'[user "\"a\"\nb"][assistant "c"][assistant "d"]'
    for lost in ("Close with </think> c", "Well <think>hm</think> c", "<think></think>x</think>c"):
        assert "changes or leaves out the text" in render([assistant(lost)], jinja)
    assert "changes or leaves out the text" in render([user("<think>hm</think> c")], jinja)


def write_csv(table, path):
    with open(path, "w", newline="") as file:
        rows = (row.values() for row in table.to_pylist())
        cells = ([c if isinstance(c, str | None) else json.dumps(c) for c in row] for row in rows)
        csv.writer(file).writerows([table.column_names, *cells])


WRITERS = {
    "jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
    "json": lambda table, path: path.write_text(json.dumps(table.to_pylist())),
    "parquet": pq.write_table,
    "arrow": pyarrow.feather.write_feather,
    "csv": write_csv,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_tools_and_system_are_read_from_any_file_that_has_them(render, project, kind):
    def read(columns, **settings):
        WRITERS[kind](pa.table(columns), project.folder / f"table.{kind}")
        return render([], files=f"table.{kind}", **settings).split("\n")

    chats, plain = {"chat": [[user("Hi")]] * 2}, "[user Hi]"
    assert read(chats) == [plain] * 2
    for tools in ([{"name": "saw"}], '[{"type": "function", "function": {"name": "saw"}}]'):
        columns = {"system": ["S", None], **chats, "tools": [tools, None]}
        assert read(columns) == [f'[tool {{"name": "saw"}}][system S]{plain}', plain]
        assert read(columns, tools=False) == [f"[system S]{plain}", plain]
        assert read(columns, tools=False, system=False) == [plain] * 2


def test_the_nulls_that_parquet_adds_are_not_arguments(render, project):
    calls = [[assistant("", tool_calls=[WEIGH | {"arguments": {key: 1}}])] for key in "ab"]
    pq.write_table(pa.table({"chat": calls}), project.folder / "calls.parquet")
    expected = '[assistant <weigh {"a": 1}>]\n[assistant <weigh {"b": 1}>]'
    assert render([], files="calls.parquet") == expected
    assert '{"a": null}' in render([assistant("", tool_calls=[WEIGH | {"arguments": {"a": None}}])])


def test_a_system_field_is_said_once(render):
    expected = "[system Be brief][user Hi]"
    parts = [{"type": "text", "text": "Be brief"}]
    for system in ("Be brief", parts, json.dumps(parts)):
        assert render({"chat": [user("Hi")], "system": system}) == expected
    own = {"role": "system", "content": "Be brief"}
    assert render({"chat": [own, user("Hi")], "system": "Be brief\n"}) == expected
    assert render({"chat": [own, user("Hi")], "system": "[1]"}) == f"[system [1]]{expected}"
    nested = {"request": {"chat": [user("Hi")], "system": "Be brief"}}
    assert render(nested, messages="request.chat") == expected


def test_what_a_transform_can_return(render, project):
    row = {"chat": [user("Hi")], "system": "S", "tools": [{"name": "saw"}]}
    project.write(
        "rows.py",
        "def listed(row): return row['chat']\n"
        "def chosen(row): return {'messages': row['chat'], 'tools': [{'name': 'axe'}]}",
    )
    assert render(row, messages=None, transform="rows.py:listed") == render(row)
    assert (
        render(row, messages=None, transform="rows.py:listed", tools=False) == "[system S][user Hi]"
    )
    assert (
        render(row, messages=None, transform="rows.py:chosen") == '[tool {"name": "axe"}][user Hi]'
    )


def test_the_keys_need_a_source_with_chats():
    with pytest.raises(ValidationError, match="go with `messages`"):
        SourceConfig(files="a.jsonl", tools=False)
