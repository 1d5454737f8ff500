"""Which ids go before and after each document."""

from typing import NamedTuple

from shardmill.errors import ShardmillError, some
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.settings import CONFIG, named_tokens, settings_in

# For a bare tokenizer.json. Tokens that end a chat turn are left out: they are not document ends.
_USUAL = {
    "bos": {"<s>", "<bos>", "[BOS]", "<|bos|>", "<|begin_of_text|>", "<|startoftext|>"},
    "eos": {"</s>", "<eos>", "[EOS]", "<|eos|>", "<|end_of_text|>", "<|endoftext|>"},
}


class Framing(NamedTuple):
    bos_ids: list[int]
    eos_ids: list[int]
    own_special_count: int


def choose_framing(
    tokenizer: Tokenizer, files: dict[str, bytes], bos: bool | str, eos: bool | str
) -> Framing:
    own_bos, own_eos = _added_by_tokenizer(tokenizer)
    if bos == "auto":
        bos = bool(own_bos or settings_in(files, CONFIG).get("add_bos_token"))

    def ids(role: str, setting: bool | str, own: list[int]) -> list[int]:
        if isinstance(setting, bool):
            return (own or [_declared(tokenizer, files, role)]) if setting else []
        if (token_id := tokenizer.token_to_id(setting)) is None:
            raise _error(tokenizer, f"`tokenizer.{role}` is {setting!r}, which is not a token")
        return [token_id]

    return Framing(ids("bos", bos, own_bos), ids("eos", eos, own_eos), len(own_bos + own_eos))


def _added_by_tokenizer(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    # Its own tokens are the one text that is sure to give ids, whatever the vocabulary.
    text = " ".join([tokenizer.decode(range(300)), *list(tokenizer.special_tokens)[:1]])
    bare, framed = tokenizer.ids(text, True), tokenizer.ids(text, True, framed=True)
    start = next(i for i in range(len(framed) + 1) if framed[i : i + len(bare)] == bare)
    return (framed[:start], framed[start + len(bare) :]) if bare else ([], [])


def _declared(tokenizer: Tokenizer, files: dict[str, bytes], role: str) -> int:
    token = named_tokens(files).get(f"{role}_token")
    if token and (token_id := tokenizer.token_to_id(token)) is not None:
        return token_id
    token_id = settings_in(files, "config.json").get(f"{role}_token_id", -1)
    specials = tokenizer.special_tokens
    if token_id in specials.values():
        return int(token_id)
    usual = [token_id for token, token_id in specials.items() if token in _USUAL[role]]
    if len(usual) != 1:
        problem = f"cannot tell the tokenizer's {role.upper()}. Name it in `tokenizer.{role}`"
        raise _error(tokenizer, f"{problem}, or set that to false")
    return usual[0]


def _error(tokenizer: Tokenizer, problem: str) -> ShardmillError:
    listed = some(list(tokenizer.special_tokens), 30) or "none"
    return ShardmillError(f"{problem}. Its special tokens are: {listed}")
