import contextlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import (
    AddedToken,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from corpus import jsonl, texts, train_tokenizer
from reading import rows_of
from shardmill.errors import ShardmillError
from shardmill.tokenizer.encoder import Encoder

TEMPLATE = """{{ bos_token }}
{%- for message in messages %}
    {% if message.role == 'system' and not loop.first %}{{ raise_exception('late') }}{% endif %}
<|turn|>{{ message.role }}
{% generation %}{{ message.content | trim }}{% endgeneration %}
    {% if message.tool_calls is defined %}{{ message.tool_calls | tojson }}{% endif %}
{{ eos_token }}
{% endfor %}"""
SPECIALS = ["<s>", "</s>", "<|turn|>"]
CHATS = [
    [{"role": "user", "content": f" {text} "}, {"role": "assistant", "content": text[::-1]}]
    for text in texts(20)
]


def tool_call(arguments, name="weigh"):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def sentencepiece_like():
    """It marks the start of a text only, adds its own BOS, and a token of it eats spaces."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    specials = [*SPECIALS[:2], AddedToken(SPECIALS[2], lstrip=True)]
    trainer = trainers.BpeTrainer(vocab_size=200, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator([*texts(50), "< / > | s user assistant turn"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def set_up(project, tokenizer=None, template=TEMPLATE, rows=CHATS):
    tokenizer = tokenizer or train_tokenizer(specials=SPECIALS)
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    project.write("model/tokenizer.json", tokenizer.to_str())
    project.write("model/tokenizer_config.json", json.dumps(settings))
    project.write("data/x.jsonl", jsonl(rows, "chat"))
    project.config["tokenizer"] = {"name": "model", "bos": True}
    project.config["sources"]["web"]["messages"] = "chat"
    return tokenizer


def by_transformers(project, chats, **options):
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast.from_pretrained(project.folder / "model")
    return [tokenizer.apply_chat_template(chat, return_dict=False, **options) for chat in chats]


KINDS = pytest.mark.parametrize("make", [lambda: None, sentencepiece_like], ids=["bytes", "pieces"])


@KINDS
def test_ids_equal_transformers_with_bos_and_eos_once(project, built, make):
    call = {"role": "assistant", "content": "", "tool_calls": [tool_call({"é": "<b>", "n": 1})]}
    set_up(project, make(), rows=[*CHATS, [call]])
    project.build()
    assert built() == by_transformers(project, [*CHATS, [call]])


def test_bos_and_eos_are_added_where_the_template_has_none(project, built):
    set_up(project, template="{% for m in messages %}<|turn|>{{ m.content }}{% endfor %}")
    project.build()
    assert built() == [[0, *ids, 1] for ids in by_transformers(project, CHATS)]


@KINDS
def test_a_special_token_in_a_message_stays_text(project, built, make):
    chat = [{"role": "user", "content": "<s>a</s> <|turn|>user 1984</s>"}, *CHATS[0]]
    tokenizer = set_up(project, make(), rows=[chat, CHATS[1]])
    project.build()
    (guarded, usual), (parsed, expected) = built(), by_transformers(project, [chat, CHATS[1]])
    assert usual == expected
    assert [i for i in guarded if i < 3] == [0, 2, 1, 2, 1, 2, 1]
    spelled = "".join(map(tokenizer.id_to_token, guarded)).replace("Ġ", " ").replace("▁", " ")
    assert chat[0]["content"] in spelled
    assert guarded[:4] == parsed[:4] and guarded[-30:] == parsed[-30:]

    project.config["tokenizer"]["parse_special_tokens"] = True
    project.build()
    assert built() == [parsed, expected]


def test_special_tokens_that_pass_through_a_normalizer(project, built):
    tokenizer = Tokenizer.from_str(sentencepiece_like().to_str())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Prepend(" ")])
    tokenizer.add_special_tokens([AddedToken(token, normalized=True) for token in SPECIALS])
    chats = [[{"role": "user", "content": said}] for said in ("a ", "a", "a </S> ")]
    set_up(project, tokenizer, "<s>{{ messages[0].content }}</s>", chats)
    project.build()
    assert [[i for i in ids if i < 3] for ids in built()] == [[0, 1]] * 3


def test_sharegpt_parquet_and_json_in_a_cell_give_the_same(project, built):
    set_up(project)
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[m["role"]], "value": m["content"]} for m in c] for c in CHATS]
    project.write("data/x.jsonl", jsonl([*shared, [], None], "chat"))
    padded = [[message | {"tool_calls": None} for message in chat] for chat in CHATS]
    pq.write_table(pa.table({"chat": padded}), project.folder / "data/y.parquet")
    project.write("data/z.jsonl", jsonl(map(json.dumps, CHATS), "chat"))
    project.build()
    assert built() == by_transformers(project, CHATS) * 3
    assert project.manifest["sources"]["web"]["dropped"] == {"empty": 2}


def edits_of_the_template(project):
    """After each edit, the jobs that ran and the template."""
    set_up(project)
    project.write("plain/x.jsonl", jsonl(["a"]))
    project.config["sources"]["plain"] = {"files": "plain/*"}
    project.build()
    project.config["tokenizer"]["chat_template"] = "chat.jinja"
    for between in ("<|turn|>", "\n"):
        template = f"<s>{{{{ messages[0].content }}}}{between}{{{{ messages[1].content }}}}</s>"
        project.write("chat.jinja", f"\ufeff{template}")
        yield project.build(), template


def test_transformers_loads_the_template_that_the_data_was_made_with(project, built):
    from transformers import AutoTokenizer

    def by_the_frozen_tokenizer():
        tokenizer = AutoTokenizer.from_pretrained(project.results / "tokenizer")
        return [tokenizer.apply_chat_template(chat, return_dict=False) for chat in CHATS]

    for _, template in edits_of_the_template(project):
        expected = by_transformers(project, CHATS, chat_template=template)
        assert built() == by_the_frozen_tokenizer() == expected
    del project.config["tokenizer"]["chat_template"]
    project.build()
    assert built() == by_the_frozen_tokenizer() == by_transformers(project, CHATS)


def test_transformers_gives_that_template_the_tokens_of_a_bare_tokenizer_json(project, built):
    from transformers import AutoTokenizer

    project.write("tok.json", set_up(project).to_str())
    project.write("chat.jinja", TEMPLATE)
    project.config["tokenizer"] = {"name": "tok.json", "bos": True, "chat_template": "chat.jinja"}
    project.build()
    tokenizer = AutoTokenizer.from_pretrained(project.results / "tokenizer")
    loaded = [tokenizer.apply_chat_template(chat, return_dict=False) for chat in CHATS]
    assert built() == loaded == by_transformers(project, CHATS)


def test_an_edit_to_the_template_rebuilds_only_chats(project):
    for _ in edits_of_the_template(project):
        assert [job for job in project.worked if job.startswith("tokenize/")] == ["tokenize/web/x"]


@pytest.mark.parametrize("newer", [{}, {"added_tokens_decoder": {}}], ids=["old", "new"])
def test_named_tokens_are_those_of_transformers(project, built, newer):
    from transformers import AutoTokenizer

    set_up(project, train_tokenizer(specials=[*SPECIALS, "<end>", "<a>", "<b>"]))
    template = "{{ a_token }}{{ messages | join('', 'content') }}{{ b_token }}{{ eos_token }}"
    config = {"eos_token": "</s>", "a_token": "<a>", "extra_special_tokens": {"b_token": "<b>"}}
    config |= newer | {"chat_template": template}
    project.write("model/tokenizer_config.json", json.dumps(config))
    project.write("model/special_tokens_map.json", json.dumps({"eos_token": {"content": "<end>"}}))
    project.config["tokenizer"]["bos"] = False
    project.build()
    eos = AutoTokenizer.from_pretrained(project.folder / "model").eos_token_id
    assert project.manifest["tokenizer"]["eos_ids"] == [eos] == [1 if newer else 3]
    assert built() == by_transformers(project, CHATS)
    assert [i for i in built()[0] if i < 6] == [4, 5, eos]


def test_chats_with_tools_take_the_template_named_for_them(project, built):
    templates = {"default": TEMPLATE, "tool_use": TEMPLATE + "{{ tools | tojson }}</s>"}
    set_up(project, template=[{"name": name, "template": t} for name, t in templates.items()])
    tools = [{"type": "function", "function": {"name": "weigh", "description": "Not </s>"}}]
    rows = [{"chat": CHATS[0], "tools": tools}, {"chat": CHATS[0], "tools": []}]
    project.write("data/x.jsonl", "\n".join(map(json.dumps, rows)))
    project.build()
    assert built()[0].count(1) == 3
    project.config["tokenizer"]["parse_special_tokens"] = True
    project.build()
    with_tools = by_transformers(project, CHATS[:1], tools=tools)
    assert built() == with_tools + by_transformers(project, CHATS[:1])


def test_chats_and_text_from_one_transform_in_any_selection(project):
    tokenizer = set_up(project, rows=[CHATS[0], "a</s>", CHATS[1]])
    project.write("rows.py", "def chat(row):\n    return row['chat']")
    project.config["sources"]["web"] = {"files": "data/*", "transform": "rows.py:chat"}
    project.build()
    with contextlib.chdir(project.folder):
        ((_, (first, plain, last), *_),) = rows_of("data/x.jsonl", transform="rows.py:chat")
        encoder = Encoder()
        documents = encoder.encode([last, plain, first])
    tokenizer.encode_special_tokens = True
    (first, last), plain = by_transformers(project, CHATS[:2]), tokenizer.encode("a</s>").ids
    assert [ids.tolist() for ids in documents.each()] == [last, [0, *plain, 1], first]

    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.build()
    mixed = pq.read_table(project.results / "mixes/m/train")
    assert sorted(mixed["num_tokens"].to_pylist()) == sorted(map(len, (last, plain, first)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([*CHATS[0], {"role": "system", "content": "a"}], "the chat template failed: late"),
        ([{"speaker": "a", "text": "b"}], "message 0 of `chat` needs role .* has speaker, text"),
        ([{"from": "Bob", "value": "b"}], "is from `Bob`"),
        ([{"role": "user", "content": 5}], "holds a number"),
        ("hello", "not a list of messages"),
    ],
)
def test_a_bad_chat_is_named_or_skipped(project, row, message):
    set_up(project, rows=[CHATS[0], row])
    with pytest.raises(ShardmillError, match=f"data/x.jsonl, line 2: .*{message}"):
        project.build()
    project.config["bad_rows"] = "skip"
    project.build()
    assert project.manifest["sources"]["web"]["dropped"] == {"bad_row": 1}


@pytest.mark.parametrize(
    ("template", "message"),
    [(None, "has no chat template"), ("{{ strftime_now('%Y') }}", "asks for today's date")],
)
def test_a_template_that_cannot_serve_fails_even_when_skipping(project, template, message):
    set_up(project, template=template)
    project.config["bad_rows"] = "skip"
    with pytest.raises(ShardmillError, match=message):
        project.build()
