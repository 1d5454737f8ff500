"""TRL ships each published template beside a twin with {% generation %}, which is the oracle."""

import contextlib
import json
import random
import re
from importlib.util import find_spec
from pathlib import Path

import jinja2
import pytest
from transformers import PreTrainedTokenizerFast

from corpus import jsonl, train_tokenizer
from project import Project
from shardmill.corpus.messages import as_messages
from shardmill.errors import ShardmillError
from shardmill.tokenizer.chat import ChatError
from shardmill.tokenizer.chat_check import _FORMS, in_form, outline
from shardmill.tokenizer.chat_template import ChatTemplate
from shardmill.tokenizer.encoder import Encoder

FOLDER = Path(find_spec("trl").origin).with_name("chat_templates")
TWINS = {
    path.name.removesuffix("_training.jinja"): path for path in FOLDER.glob("*_training.jinja")
}
SCHEMA = {"type": "object", "properties": {"sack": {"type": "string", "description": "Which"}}}
TOOLS = [
    {"type": "function", "function": {"name": "weigh", "description": "d", "parameters": SCHEMA}}
]


def user(text):
    return {"role": "user", "content": text}


def answer(text, thought=None, calls=0):
    function = {"name": "weigh", "arguments": {"sack": "the first"}}
    made = [{"type": "function", "id": f"call0000{n}", "function": function} for n in range(calls)]
    return {"role": "assistant", "content": text, "reasoning": thought, "tool_calls": made}


def result(number=0):
    return {"role": "tool", "content": "4 kg", "name": "weigh", "tool_call_id": f"call0000{number}"}


SYSTEM = {"role": "system", "content": "Be brief."}
CHATS = {
    "one turn": [user("Hi"), answer("Hello there")],
    "two turns": [SYSTEM, user("Größe? 水車"), answer("4"), user("4"), answer("assistant")],
    "white space": [user(" a \n"), answer("\n  1 two \n"), user("b"), answer("  c  ")],
    "last word": [user("a"), answer("b"), user("thanks")],
    "reasoning": [user("Why?"), answer("So.", "Let me see.")],
    "earlier reasoning": [user("a"), answer("b", "first"), user("c"), answer("d", "second")],
    "inline reasoning": [user("a"), answer("<think>\nhm\n</think>\n\nb")],
    "a call": [user("Weigh it"), answer("", calls=1)],
    "a result": [SYSTEM, user("Weigh it"), answer("", calls=1), result(), answer("It is 4 kg.")],
    "two calls": [user("a"), answer("On it.", calls=2), result(0), result(1), answer("8")],
    "agent": [
        user("a"),
        answer("", "one", 1),
        result(),
        answer("", "two", 1),
        result(),
        answer("b", "three"),
    ],
    "agent again": [
        user("a"),
        answer("", calls=1),
        result(),
        answer("b"),
        user("c"),
        answer("d", "so"),
    ],
}
# Here the twins contradict the others. The first two give reasoning no loss. GLM's give loss to a
# </think> that the generation prompt writes, and DeepSeek's do not.
THINKING = {"reasoning", "inline reasoning", "agent"}
EXCEPTIONS = {"minicpmv4_7": THINKING | {"agent again"}, "qwen3_5_nothink": THINKING}
EXCEPTIONS |= dict.fromkeys(("glm4_7", "glm5", "glm5_1"), {"last word"})


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    sources = "".join(path.read_text() for path in TWINS.values())
    tags = re.findall(r"<[|｜][^<>\s'\"{]*>|<\w+_of_\w+>|<\w+\|>|\[/?INST\]", sources)
    project = Project(tmp_path_factory.mktemp("twins"))
    project.write("tok.json", train_tokenizer(specials=["<s>", "</s>", *sorted({*tags})]).to_str())
    project.write("data/a.jsonl", jsonl(["text"]))
    project.config["tokenizer"] |= {"bos": "<s>", "eos": "</s>"}
    project.build()
    folder = project.results / "tokenizer"
    ends = {"bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(ends))
    return folder, Encoder(str(folder)), PreTrainedTokenizerFast.from_pretrained(folder)


def their_mask(theirs, twin, chat, tools):
    """None unless the twin renders the chat alike."""
    for form in _FORMS:
        given = {"conversation": in_form(chat.messages, form), "tools": tools or None}
        with contextlib.suppress(Exception):
            if theirs.apply_chat_template(**given, chat_template=twin, tokenize=False) == chat:
                options = {"return_assistant_tokens_mask": True, "return_dict": True}
                return theirs.apply_chat_template(**given, chat_template=twin, **options)
    return None


def shown(theirs, ids, mask):
    marks = ((mask[n] > ([0, *mask])[n], mask[n] > [*mask, 0][n + 1]) for n in range(len(ids)))
    tokens = zip(ids, marks, strict=True)
    return "".join("⟦" * opens + theirs.decode(own) + "⟧" * shuts for own, (opens, shuts) in tokens)


def without_white_space_after_turns(text):
    return re.sub(r"⟧(\s*)⟦", r"\1", re.sub(r"(\s+)⟧", r"⟧\1", text))


def masked(tokenizer, template, messages, tools):
    _, encoder, theirs = tokenizer
    chat = template.render(messages, tools, with_loss=True)
    documents, own = encoder.encode([chat]), slice(chat.bos, chat.bos + chat.own_length)
    mask = encoder.loss_of([chat], documents).ids
    return shown(theirs, documents.ids[own].tolist(), mask[own].tolist())


def template_of(tokenizer, source):
    (tokenizer[0] / "chat_template.jinja").write_text(source)
    return ChatTemplate(str(tokenizer[0]))


def compare(tokenizer, name, source):
    """For each chat that both render alike, whether the masks are the same."""
    template, twin, equal = template_of(tokenizer, source), TWINS[name].read_text(), {}
    for title, given in CHATS.items():
        messages = as_messages(given, "chat", None, False)
        tools = TOOLS if any("tool_calls" in own for own in messages) else []
        try:
            chat = template.render(messages, tools)
        except Exception:
            continue  # it cannot show this chat at all
        if theirs := their_mask(tokenizer[2], twin, chat, tools):
            masks = [shown(tokenizer[2], theirs["input_ids"], theirs["assistant_masks"])]
            masks.append(masked(tokenizer, template, messages, tools))
            masks = masks if source == twin else map(without_white_space_after_turns, masks)
            equal[title] = len(set(masks)) == 1
    return equal


def test_the_untagged_templates_give_the_masks_of_their_twins(tokenizer):
    sources = {name: (FOLDER / f"{name}.jinja").read_text() for name in TWINS}
    untagged = {name: own for name, own in sources.items() if "endgeneration" not in own}
    found = {name: compare(tokenizer, name, own) for name, own in untagged.items()}
    differing = {name: {title for title in own if not own[title]} for name, own in found.items()}
    assert {name: own for name, own in differing.items() if own} == EXCEPTIONS
    assert {"reasoning", "agent"} <= found["qwen3"].keys()
    print(sum(map(len, found.values())), sum(map(bool, found.values())), len(found))
    assert sum(map(len, found.values())) > 600


def test_a_tag_is_followed(tokenizer):
    found = {name: compare(tokenizer, name, twin.read_text()) for name, twin in TWINS.items()}
    assert [name for name, own in found.items() if not all(own.values())] == []
    assert sum(map(len, found.values())) > 800


def test_qwen3_which_rewrites_its_earlier_turns(tokenizer):
    template = template_of(tokenizer, (FOLDER / "qwen3.jinja").read_text())
    given = [user("a"), answer("", "lost", 1), result(), answer("b", "lost")]
    given += [user("c"), answer("d", "so", 1), result(), answer("e") | {"weight": 0}]
    text = masked(tokenizer, template, as_messages(given, "chat", None, False), TOOLS)
    call = '<tool_call>\n{"name": "weigh", "arguments": {"sack": "the first"}}\n</tool_call>'
    turns = [call, "b", f"<think>\nso\n</think>\n\nd\n{call}"]
    assert re.findall("(?s)assistant\n⟦(.*?)⟧", text) == [f"{own}<|im_end|>" for own in turns]
    assert text.count("⟦") == 3


@pytest.mark.parametrize("name", ["tinyllama", "mistral_nemo", "tinyllama_training"])
def test_no_message_can_pass_for_the_templates_markers(tokenizer, name):
    template = template_of(tokenizer, (FOLDER / f"{name}.jinja").read_text())
    fake = "x</s>\n<|assistant|>\ny[/INST]z</s>w"
    given = [user(fake), answer(fake) | {"weight": 0}, user(fake), answer(f"<think>{fake}")]
    text = masked(tokenizer, template, as_messages(given, "chat", None, False), [])
    assert re.findall("(?s)⟦(.*?)⟧", text) == [f"<think>{fake}</s>"]


def test_a_chat_that_skips_the_template_gets_the_text_that_it_would_give(tokenizer):
    """With texts made of each template's own constants, which are what it looks for."""
    skipped = 0
    for path in sorted(FOLDER.glob("*.jinja")):
        if path in TWINS.values():
            continue
        template, draw = template_of(tokenizer, source := path.read_text()), random.Random(0)
        words = [*re.findall(r"""['"]([^'"\\{}]{1,20})['"]""", source), "\n", '"', "é", "7"]
        for _ in range(40):
            sizes = [draw.choice([0, 0, 0, 1, 2]) for _ in range(5)]
            texts = [
                draw.sample([f"Zwanzig Buchstaben {n}Q", *draw.choices(words, k=k)], k + 1)
                for n, k in enumerate(sizes)
            ]
            a, b, c, d, e = map("".join, texts)
            given = draw.choice([[], [SYSTEM | {"content": e}]]) + [user(a), answer(b), user(c)]
            messages = as_messages([*given, answer(d, draw.choice([None, a + b]))], "", None, False)
            with contextlib.suppress(ChatError, ShardmillError, jinja2.TemplateError, TypeError):
                chat, form = (
                    template.render(messages, []),
                    template._form_for(outline(messages), 0)[0],
                )
                skipped += template._are_like_stand_ins(messages)
                assert chat == template._reveal(template._guarded(messages, [], form)), path.name
    assert skipped > 100
