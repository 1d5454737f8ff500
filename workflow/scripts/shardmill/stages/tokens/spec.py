"""The settings that decide one shard's tokens, and where they go."""

import msgspec

from shardmill.corpus.shard import Shard
from shardmill.paths import ROW_FATES, TOKENS

SPLITS = ("train", "val")
# A shard's fates file has one of these bytes for each row, which ties documents to rows.
TRAIN, VAL, DROPPED = 0, 1, 2


class Validation(msgspec.Struct, omit_defaults=True):
    fraction: float | None = None
    every: int | None = None


class TokenizeSpec(msgspec.Struct):
    shard: Shard
    validation: Validation


def token_prefix(split: str, shard_key: str) -> str:
    return f"{TOKENS}/{split}/{shard_key}"


def fates_path(shard_key: str) -> str:
    return f"{ROW_FATES}/{shard_key}.fates"
