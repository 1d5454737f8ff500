"""Make a tokenizer.json, with transformers, of a tokenizer that is published without one."""

import base64
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.tokenizer.definition import BYTE_OF, Definition
from shardmill.tokenizer.frozen import Origin
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.unsplit import LLAMA_NORMALIZER

GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# A conversion must give the ids of the tokenizer's own library for these.
_SAMPLES = [
    *("Hello, world! It's 2024: I'LL pay $1234567.89.", " two  spaces,   three \n", "\ta\n\n  b\n"),
    "def f(x):\n    return x.y_z[0]  \n\n",
    "naïve café ½ Ωμέγα привет 漢字かな 한글 🙂",
    "a\r\nb",
]


def from_model(name: str, revision: str | None, trust_remote_code: bool) -> dict[str, bytes]:
    """A folder or Hub model, whose settings name its tokenizer's class."""
    from transformers import AutoTokenizer

    options = {"revision": revision, "trust_remote_code": trust_remote_code}
    try:
        return _saved(AutoTokenizer.from_pretrained(name, **options))
    except Exception as error:  # transformers raises all kinds
        raise ShardmillError(
            f"{name} has no tokenizer.json, and transformers could not convert it: {error}\n"
            "To let it run its own code, set `tokenizer.trust_remote_code: true`."
        ) from None


def from_bare(paths: list[Path], origin: Origin) -> bytes:
    """A SentencePiece model, a tiktoken file, or vocab.json and merges.txt."""
    content = paths[0].read_bytes()
    is_tiktoken = re.match(rb"(\xef\xbb\xbf)?[A-Za-z0-9+/=]+ \d+\r?\n", content)
    try:
        if len(paths) == 2:
            definition = _from_merges(paths[0], paths[1], origin)
        elif is_tiktoken:
            definition = _from_tiktoken(content.decode("utf-8-sig"), origin)
        elif origin.pattern or origin.special_tokens:
            raise ValueError(
                "only a tiktoken file or vocab.json takes `pattern` or `special_tokens`"
            )
        else:
            definition = _from_sentencepiece(content)
    except ImportError:
        raise
    except Exception as error:  # `tokenizers` raises plain Exceptions
        raise ShardmillError(f"cannot convert the tokenizer {origin.name}: {error}.") from None
    return msgspec.json.encode(definition)


def _saved(tokenizer: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def _from_sentencepiece(content: bytes) -> Definition:
    from sentencepiece import SentencePieceProcessor
    from transformers import TokenizersBackend
    from transformers.convert_slow_tokenizer import import_protobuf

    try:
        own = SentencePieceProcessor(model_proto=content)
    except RuntimeError:
        raise ValueError("it is neither a SentencePiece model nor a tiktoken file") from None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.model").write_bytes(content)
        converted = TokenizersBackend.from_pretrained(folder).backend_tokenizer
    definition: Definition = msgspec.json.decode(converted.to_str())
    model = import_protobuf().ModelProto.FromString(content)
    steps, has_symbols = model.normalizer_spec, any(piece.type == 4 for piece in model.pieces)
    if steps.add_dummy_prefix and not (
        steps.precompiled_charsmap or steps.remove_extra_whitespaces or has_symbols
    ):  # the same steps, in the form that the fast engine knows
        definition |= {"normalizer": LLAMA_NORMALIZER, "pre_tokenizer": None}
    return _as_by(own.encode, definition)


def _from_tiktoken(content: str, origin: Origin) -> Definition:
    from tiktoken import Encoding
    from transformers.convert_slow_tokenizer import TikTokenConverter

    if not origin.pattern:
        raise ValueError(
            "a tiktoken file lacks its regex. Give its `pat_str` as `tokenizer.pattern`"
        )
    lines = (line.split() for line in content.splitlines() if line.strip())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    converter = TikTokenConverter()
    converter.load_tiktoken_bpe = lambda _: ranks  # tiktoken's own loader caches by path
    definition = _byte_level(converter.converted(), origin.pattern, origin.special_tokens)
    own = Encoding("", pat_str=origin.pattern, mergeable_ranks=ranks, special_tokens={})
    return _as_by(own.encode_ordinary, definition)


def _from_merges(vocab_path: Path, merges_path: Path, origin: Origin) -> Definition:
    from transformers.convert_slow_tokenizer import GPT2Converter

    vocab = msgspec.json.decode(vocab_path.read_text("utf-8-sig"), type=dict[str, int])
    lines = merges_path.read_text("utf-8-sig").split("\n")
    merges = [tuple(line.split()) for line in lines if line and not line.startswith("#version")]
    if "Ġ" not in vocab or any(token.endswith("</w>") for token in vocab):
        raise ValueError("it is not of GPT-2's kind. Put its tokenizer_config.json beside it")
    merged = {"".join(pair) for pair in merges}
    special = {token: i for token, i in vocab.items() if len(token) > 1 and token not in merged}
    converted = GPT2Converter(None).converted(vocab, merges)
    return _byte_level(converted, origin.pattern or GPT2_PATTERN, special | origin.special_tokens)


def _byte_level(converted: Any, pattern: str, special: dict[str, int]) -> Definition:
    definition: Definition = msgspec.json.decode(converted.to_str())
    vocab = definition["model"]["vocab"]
    for token, number in vocab.items():
        if number in special.values() and special.get(token) != number:
            raise ValueError(f"`special_tokens` has the id {number}, which is that of {token!r}")
    # In tiktoken's regexes, + after a count is possessive, and $ is the end of the whole text.
    pattern = re.sub(r"(\d\})\+", r"\1", pattern)
    pattern = re.sub(r"\\.|\[(?:\\.|[^]])*]|\$", lambda m: r"\z" if m[0] == "$" else m[0], pattern)
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    steps = {"type": "Sequence", "pretokenizers": [split, as_bytes | {"use_regex": False}]}
    definition["pre_tokenizer"] = (
        as_bytes | {"use_regex": True} if pattern == GPT2_PATTERN else steps
    )
    _require_pattern_fits(definition)
    # The fast engine takes no gap among the ids.
    highest = max(special.values(), default=0)
    if highest > len(vocab) + 100_000:
        raise ValueError(f"`special_tokens` has the id {highest}, far past the vocabulary")
    unused = sorted(set(range(highest)).difference(vocab.values(), special.values()))
    special = special | {f"<|unused_{number}|>": number for number in unused}
    vocab |= special
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": i, "content": token, "special": True, **plain} for token, i in special.items()]
    return definition | {"added_tokens": added}


def _require_pattern_fits(definition: Definition) -> None:
    """A vocabulary has hardly a token that its own pattern would cut in two."""
    vocab = [token for token in definition["model"]["vocab"] if BYTE_OF.keys() >= set(token)]
    spelled = (bytes(map(BYTE_OF.__getitem__, token)) for token in vocab[:: 1 + len(vocab) // 5000])
    texts = [raw.decode() for raw in spelled if len(raw) > 1 and raw.isascii()]
    cut = Tokenizer.of(definition).encode(texts, False).lengths > 1
    if cut.sum() > 0.05 * len(texts) + 3:
        raise ValueError(
            f"its regex cuts {cut.mean():.0%} of its tokens, such as {texts[cut.argmax()]!r}, so "
            "it was trained with another. Give that as `tokenizer.pattern`"
        )


def _as_by(encode: Callable[[str], list[int]], definition: Definition) -> Definition:
    tokenizer = Tokenizer.of(definition)
    for text in _SAMPLES:
        if tokenizer.ids(text, False) != encode(text):
            raise ValueError(
                f"the result would give other ids than its own library for {text!r}. Name a "
                "tokenizer.json for it"
            )
    return definition
