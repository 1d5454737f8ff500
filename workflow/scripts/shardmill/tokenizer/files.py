"""Get a tokenizer's published files from a tokenizer.json, a folder or the Hub."""

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from shardmill.errors import ShardmillError

MAIN = "tokenizer.json"
COMPANIONS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
    "chat_template.jinja",
)
# What transformers may read when it converts a model that has no tokenizer.json.
_CONVERTIBLE = re.compile(r".*\.(model|tiktoken|txt|py|spm)|(vocab|added_tokens|tekken)\.json")


class Published(NamedTuple):
    files: dict[str, bytes]  # MAIN, and the companions that exist
    commit: str | None


def local_files(name: str) -> list[str]:
    """The files on disk that decide the tokenizer; none for a Hub id."""
    path = os.path.expanduser(name)
    if not os.path.exists(path):
        looks_local = path.endswith(".json") or path.startswith((".", "/"))
        if looks_local or not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", name):
            raise ShardmillError(f"the tokenizer {name} does not exist under {os.getcwd()}.")
        return []
    if os.path.isfile(path) and os.path.basename(path) != MAIN:
        return [path]  # the companions in its folder may be another tokenizer's
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    present = sorted(os.listdir(folder or "."))
    wanted = [file for file in present if file in (MAIN, *COMPANIONS)]
    if MAIN not in present:
        wanted += filter(_CONVERTIBLE.fullmatch, present)
    if not wanted:
        raise ShardmillError(f"the folder {name} holds no tokenizer. Name one with a {MAIN}.")
    return [os.path.join(folder, file) for file in wanted]


def get_published(name: str, revision: str | None, trust_remote_code: bool) -> Published:
    paths, commit = [Path(path) for path in local_files(name)], None
    if len(paths) == 1 and Path(name).expanduser().is_file():
        return Published({MAIN: paths[0].read_bytes()}, None)
    if not paths:
        snapshot = _download(name, revision)
        paths, commit = list(snapshot.glob("*")), snapshot.name
    files = {path.name: path.read_bytes() for path in paths if path.name in (MAIN, *COMPANIONS)}
    if MAIN not in files:
        files |= _convert(os.path.expanduser(name), commit, trust_remote_code)
    return Published(files, commit)


def _download(name: str, revision: str | None) -> Path:
    """The folder in the Hub's cache, which is named for its commit."""
    from huggingface_hub import errors, model_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    from shardmill.network import may_pass, with_retries

    def attempt() -> Path:
        # From a busy Hub, snapshot_download turns to the cache, whose copy may be old or partial.
        try:
            model_info(name, revision=revision, timeout=10)
        except Exception as error:  # with no network or no access, the cache is all there is
            if isinstance(error, errors.HfHubHTTPError) and may_pass(error):
                raise
        return Path(snapshot_download(name, revision=revision, allow_patterns=[MAIN, *COMPANIONS]))

    disable_progress_bars()
    try:
        # Short waits, since the name may be a mistyped path on a machine with no network.
        return with_retries(f"hf://{name}", attempt, waits=[2] * 6)
    except ShardmillError as error:
        raise ShardmillError(
            f"the tokenizer {name} is not a local path, and the Hub did not give it. "
            f"With no network, name a local folder.\n{error}"
        ) from None


def _convert(name: str, revision: str | None, trust_remote_code: bool) -> dict[str, bytes]:
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise ShardmillError(
            f"{name} has no {MAIN}. To convert it: pip install transformers sentencepiece protobuf"
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        try:
            AutoTokenizer.from_pretrained(
                name, revision=revision, trust_remote_code=trust_remote_code
            ).save_pretrained(folder)
        except Exception as error:  # transformers raises all kinds
            raise ShardmillError(
                f"{name} has no {MAIN}, and transformers could not convert it: {error}\n"
                "To let it run its own code, set `tokenizer.trust_remote_code: true`."
            ) from None
        saved = {
            p.name: p.read_bytes() for p in Path(folder).iterdir() if p.name in (MAIN, *COMPANIONS)
        }
    if MAIN not in saved:
        raise ShardmillError(f"{name} cannot be expressed as a {MAIN}, which Shardmill needs.")
    return saved
