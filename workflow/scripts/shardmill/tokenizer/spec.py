"""The settings that decide the frozen tokenizer."""

import msgspec


class FreezeSpec(msgspec.Struct, omit_defaults=True):
    name: str
    revision: str | None
    bos: bool | str
    eos: bool | str
    parse_special_tokens: bool
    engine: str
    trust_remote_code: bool
    chat_template: str | None = None  # the user's file
