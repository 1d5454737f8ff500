"""Get a tokenizer's published files from a file, a folder or the Hub."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from shardmill.errors import ShardmillError
from shardmill.tokenizer.frozen import Origin

MAIN = "tokenizer.json"
COMPANIONS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
    "chat_template.jinja",
)
_PAIR = ("vocab.json", "merges.txt")
_MODELS = (".model", ".spm", ".tiktoken")  # SentencePiece's or tiktoken's
# What transformers may read when it converts a model that has no tokenizer.json.
_CONVERTIBLE = re.compile(r".*\.(model|tiktoken|txt|py|spm)|(vocab|added_tokens|tekken)\.json")


class Published(NamedTuple):
    files: dict[str, bytes]  # MAIN, and the companions that exist
    commit: str | None


def local_files(name: str) -> list[str]:
    """The files on disk that decide the tokenizer; none for a Hub id."""
    path = os.path.expanduser(name)
    if not os.path.exists(path):
        looks_local = path.endswith((".json", ".txt", *_MODELS)) or path.startswith((".", "/"))
        if looks_local or not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", name):
            raise ShardmillError(f"the tokenizer {name} does not exist under {os.getcwd()}.")
        return []
    if os.path.isfile(path) and os.path.basename(path) not in (MAIN, *_PAIR):
        return [path]  # the companions in its folder may be another tokenizer's
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    present = sorted(os.listdir(folder or "."))
    wanted = [file for file in present if file in (MAIN, *COMPANIONS)]
    if _is_bare(present):
        models = [file for file in present if file.endswith(_MODELS)]
        wanted = [*_PAIR] if {*_PAIR} & {*present} else models if len(models) == 1 else []
    elif MAIN not in present:
        wanted += filter(_CONVERTIBLE.fullmatch, present)
    if not wanted:
        raise ShardmillError(f"the folder {name} holds no tokenizer, or several. Name the file.")
    for lacking in set(wanted) - set(present):
        raise ShardmillError(f"the tokenizer {name} needs its {lacking} in the same folder.")
    return [os.path.join(folder, file) for file in wanted]


def _is_bare(names: list[str]) -> bool:
    """Whether no file tells transformers which class to use."""
    return {MAIN, "tokenizer_config.json", "config.json"}.isdisjoint(names)


def get_published(origin: Origin, revision: str | None) -> Published:
    paths, commit = [Path(path) for path in local_files(origin.name)], None
    if not paths:
        snapshot = _download(origin.name, revision)
        paths, commit = list(snapshot.glob("*")), snapshot.name
    files = {path.name: path.read_bytes() for path in paths if path.name in (MAIN, *COMPANIONS)}
    if not commit and len(paths) == 1 and not paths[0].name.endswith(_MODELS):
        files = {MAIN: paths[0].read_bytes()} if Path(origin.name).expanduser().is_file() else files
    if (origin.pattern or origin.special_tokens) and (files or commit):
        raise ShardmillError(
            f"{origin.name} has its own `pattern` and `special_tokens`. Take those keys out."
        )
    if MAIN not in files:
        files |= _convert(origin, paths, commit)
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


def _convert(origin: Origin, paths: list[Path], commit: str | None) -> dict[str, bytes]:
    from shardmill.tokenizer import convert

    try:
        if not commit and _is_bare([path.name for path in paths]):
            return {MAIN: convert.from_bare(paths, origin)}
        model = origin.name if commit else str(paths[0].parent)
        saved = convert.from_model(model, commit, origin.trust_remote_code)
    except ImportError as error:
        raise ShardmillError(
            f"{origin.name} is not a {MAIN}, and converting it needs a library ({error}). "
            "Run: pip install transformers sentencepiece protobuf tiktoken"
        ) from None
    if MAIN not in saved:
        raise ShardmillError(
            f"{origin.name} cannot be expressed as a {MAIN}, which Shardmill needs."
        )
    return {name: content for name, content in saved.items() if name in (MAIN, *COMPANIONS)}
