"""What the files beside a tokenizer.json say."""

import json
from pathlib import Path
from typing import Any

from shardmill.errors import ShardmillError

CONFIG, TOKEN_MAP = "tokenizer_config.json", "special_tokens_map.json"


def settings_in(files: dict[str, bytes], name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(files.get(name, b"{}")))
    except (ValueError, TypeError) as error:
        raise ShardmillError(f"the tokenizer's {name} is broken: {error}") from None


def read_template(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ShardmillError(f"cannot read the chat template {path}: {error}.") from None


def named_tokens(files: dict[str, bytes]) -> dict[str, str | None]:
    """`eos_token`, `image_token` and the like. None for one that is set to null."""
    config, token_map = settings_in(files, CONFIG), settings_in(files, TOKEN_MAP)
    # As in transformers, the map wins only over a config of the old kind.
    ranked = (token_map, config) if "added_tokens_decoder" in config else (config, token_map)
    tokens = {}
    for settings in ranked:
        named = {name: token for name, token in settings.items() if name.endswith("_token")}
        if isinstance(extra := settings.get("extra_special_tokens"), dict):
            named |= extra
        for name, token in named.items():
            token = token.get("content") if isinstance(token, dict) else token
            if isinstance(token, str | None):  # unlike `add_bos_token`
                tokens[name] = token
    return tokens
