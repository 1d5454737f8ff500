"""The files of a frozen tokenizer, with which no job needs the network for it."""

import hashlib
import os

import msgspec

from shardmill.errors import ShardmillError
from shardmill.jobs.receipt import find_receipt
from shardmill.tokenizer import definition as edits
from shardmill.tokenizer.agreement import OnCandidate, Verdict, judge_fast_engine
from shardmill.tokenizer.definition import Definition
from shardmill.tokenizer.engines import reference_engine
from shardmill.tokenizer.files import MAIN, get_published
from shardmill.tokenizer.framing import Framing, choose_framing
from shardmill.tokenizer.frozen import (
    CHAT_TEMPLATE,
    FACTS,
    FAST,
    FREEZE_JOB,
    PUBLISHED,
    TEXT_ONLY,
    FreezeSpec,
    Frozen,
)
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.settings import CONFIG, named_tokens, read_template, settings_in


def pinned_revision(job_id: str, name: str, revision: str | None) -> str | None:
    """The commit that this revision meant when it was first frozen, though its branch moves on."""
    receipt = find_receipt(job_id)
    same = receipt and (receipt.spec["name"], receipt.spec["revision"]) == (name, revision)
    return (receipt and same and receipt.notes["commit"]) or revision


def frozen_files(
    spec: FreezeSpec, sample: list[str], on_candidate: OnCandidate | None = None
) -> tuple[Frozen, dict[str, bytes]]:
    """The facts, and the content of each file by its name. The engines are compared on `sample`."""
    revision = pinned_revision(FREEZE_JOB, spec.name, spec.revision)
    files, commit = get_published(spec, revision)
    files[MAIN], definition, tokenizer = load_whole(spec.name, files[MAIN])
    made = dict(files)

    framing = choose_framing(tokenizer, files, spec.bos, spec.eos)
    frame_ids = framing.bos_ids + framing.eos_ids
    if spec.chat_template:
        made |= _for_transformers(spec.chat_template, files, tokenizer, framing)
    vocab_size = 1 + max(edits.highest_model_id(definition), *tokenizer.added_tokens, *frame_ids, 0)

    used = definition if spec.parse_special_tokens else _text_only(definition, tokenizer, frame_ids)
    if used is not definition:
        made[TEXT_ONLY] = msgspec.json.encode(used)
        tokenizer = Tokenizer(made[TEXT_ONLY])

    verdict = Verdict(None, "the config asks for it")
    if spec.engine == "auto":
        reference = reference_engine(tokenizer, spec.parse_special_tokens)
        verdict = judge_fast_engine(
            used, reference, spec.parse_special_tokens, sample, on_candidate
        )
    if verdict.fast_definition:
        made[FAST] = verdict.fast_definition

    frozen = Frozen(
        name=spec.name,
        commit=commit,
        sha256=hashlib.sha256(files[MAIN]).hexdigest(),
        vocab_size=vocab_size,
        dtype="uint16" if vocab_size <= 1 << 16 else "int32",
        **framing._asdict(),
        parse_special_tokens=spec.parse_special_tokens,
        definition=PUBLISHED if used is definition else TEXT_ONLY,
        engine=verdict.engine,
        engine_reason=verdict.reason,
    )
    return frozen, made | {FACTS: msgspec.json.format(msgspec.json.encode(frozen))}


def load_whole(name: str, content: bytes) -> tuple[bytes, Definition, Tokenizer]:
    """A tokenizer.json that leaves documents whole: its bytes, parsed, and loaded."""
    try:
        published = msgspec.json.decode(content)
        definition = edits.for_whole_documents(published)
        content = content if definition == published else msgspec.json.encode(definition)
        return content, definition, Tokenizer(content)
    except Exception as error:  # `tokenizers` raises plain Exceptions
        raise ShardmillError(f"{name} is not a valid tokenizer.json: {error!r}") from None


def _for_transformers(
    template: str, files: dict[str, bytes], tokenizer: Tokenizer, framing: Framing
) -> dict[str, bytes]:
    """The user's template, and the BOS and EOS that it gets from us if the files name none."""
    made = {CHAT_TEMPLATE: read_template(os.path.expanduser(template)).encode()}
    frame = {"bos_token": framing.bos_ids, "eos_token": framing.eos_ids}
    unnamed = {
        name: tokenizer.id_to_token(ids[0])
        for name, ids in frame.items()
        if len(ids) == 1 and name not in named_tokens(files)
    }
    if unnamed:
        made[CONFIG] = msgspec.json.encode(settings_in(files, CONFIG) | unnamed)
    return made


def _text_only(definition: Definition, tokenizer: Tokenizer, frame_ids: list[int]) -> Definition:
    """The definition under which no text gives a special id: the same object, if that holds."""
    added = tokenizer.added_tokens
    framing = {added[i]: i for i in frame_ids if i in added}
    model = definition["model"]
    # The unknown token is how the model spells what it lacks, so that one has to stay.
    unknown = model.get("unk_id", tokenizer.token_to_id(model.get("unk_token") or ""))
    pieces = dict(model["vocab"])
    spelled = [
        token
        for token, token_id in (tokenizer.special_tokens | framing).items()
        if token_id != unknown
        and len(token) > 1
        and token in pieces
        and token_id in tokenizer.ids(f"{token} a{token}", False)
    ]
    return edits.without_pieces(edits.with_special(definition, framing), spelled)
