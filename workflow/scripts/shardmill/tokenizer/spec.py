"""The settings that decide the frozen tokenizer."""

import msgspec


class FreezeSpec(msgspec.Struct):
    name: str
    revision: str | None
    bos: bool | str
    eos: bool | str
    parse_special_tokens: bool
    engine: str
    trust_remote_code: bool
