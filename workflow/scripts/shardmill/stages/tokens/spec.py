"""Where a shard's tokens and verdicts go, and what its jobs need of the frozen tokenizer."""

from shardmill.paths import STATE, TOKENIZER, TOKENS
from shardmill.tokenizer.frozen import CHAT_TEMPLATE, PUBLISHED, TEXT_ONLY
from shardmill.tokenizer.settings import CONFIG, TOKEN_MAP

TOKENIZING = "tokenizing"  # the kind of worker that every source's jobs share

# `engine` is the config's: a user who finds the fast one wrong wants all its tokens replaced.
DECIDES_IDS = [f"{TOKENIZER}/{PUBLISHED}", f"{TOKENIZER}/{TEXT_ONLY}"]
DECIDES_IDS += ["bos_ids", "eos_ids", "parse_special_tokens", "engine"]
DECIDES_CHATS = [*DECIDES_IDS, *(f"{TOKENIZER}/{n}" for n in (CHAT_TEMPLATE, CONFIG, TOKEN_MAP))]


def judging_rule(is_tokenized: bool) -> str:
    """The rule whose job gives a shard's rows their verdicts."""
    return "tokenize" if is_tokenized else "count_rows"


def token_prefix(split: str, shard_key: str) -> str:
    return f"{TOKENS}/{split}/{shard_key}"


def members_path(job_id: str) -> str:
    """For archives: JSON lines with the position of each member's first row, and its name."""
    return f"{verdicts_path(job_id)}.members"


def examples_path(job_id: str) -> str:
    """JSON: by reason, the positions and first characters of a few dropped rows."""
    return f"{verdicts_path(job_id)}.examples"


def verdicts_path(job_id: str) -> str:
    rule, _, shard_key = job_id.partition("/")
    return f"{STATE}/rows/{shard_key}.fates{'' if rule == 'tokenize' else '.counted'}"
