"""Receipts of format 1, which Shardmill 0.1.0 wrote."""

import json
import os
from pathlib import Path
from typing import Any

from shardmill.paths import TOKENIZER, receipt_path

Fields = dict[str, Any]


def reshape(old: Fields) -> Fields:
    """The same facts in today's shape. Version 0 marks a result that today's code may not give."""
    rule, spec = old["job"].partition("/")[0], old["spec"]
    if rule in ("tokenize", "count_rows"):
        is_outdated = _reshape_shard(old)
    elif "members" in spec:
        is_outdated = _reshape_members(spec)
    elif rule == "index_dataset":
        is_outdated = spec["dataset"]["format"] == "megatron"
    else:
        is_outdated = rule == "freeze" and _token_files_disagree()
    return old | {
        "format": 1,
        "version": 0 if is_outdated else 1,
        "needs": {need: [] for need in old["needs"]},
        "rerun_on": old["recheck"],
        "prefixes": [],
        "is_scratch": rule in ("download", "select_rows", "scatter", "list_runs"),
        "opened": {},
        "finished_ns": 1,
    }


def _reshape_shard(old: Fields) -> bool:
    spec, stats = old["spec"], old["stats"]
    file = {key: value for key, value in spec["shard"].items() if key != "chat_template"}
    spec["shard"] = {key: file.pop(key) for key in ("source", "name", "subset") if key in file}
    spec["shard"]["files"], start = [file], file.get("start", 0)
    records = _json(receipt_path(file["download"]))["files"] if "remote" in file else old["read"]
    stats["ranges"] = [[records[file["path"]]["sha256"], start, stats["rows"]]]
    stats["text_digest"] = old["content"]
    stats["verdicts"] = ["train", "val", " or ".join(stats["dropped"])]  # one number for them all
    for excerpt in stats.get("excerpts", ()):
        excerpt["row"] -= start

    texts = [excerpt["text"] for excerpt in stats.get("excerpts", ())]
    may_be_utf16 = not texts or old["skipped_bad_rows"] or "\0" in "".join(texts)
    return bool(
        file.keys() & {"messages", "transform", "reader"}
        or file.get("compression") in ("xz", "bz2")
        or start % spec["validation"].get("every", 1)
        or not stats["rows"]
        or (file["format"] in ("text", "table") and may_be_utf16)
        or (file["format"] == "table" and ("template" in file or texts[0].startswith(" ")))
    )


def _reshape_members(spec: Fields) -> bool:
    """Whether a row may be in train and test, since two members name its file."""
    files = set()
    for member in spec["members"]:
        shard, rule = member.pop("shard"), "tokenize" if member.pop("tokenized") else "count_rows"
        member["job"] = f"{rule}/{shard['source']}/{shard['name']}"
        files.add(shard["remote"]["url"] if "remote" in shard else os.path.realpath(shard["path"]))
    has_test = any(cut["split"] == "test" for cut in spec.get("slices", ()))
    return has_test and len(files) < len(spec["members"])


def _token_files_disagree() -> bool:
    paths = (f"{TOKENIZER}/{name}.json" for name in ("tokenizer_config", "special_tokens_map"))
    files = list(map(_json, filter(os.path.exists, paths)))
    named = ([file[role] for file in files if role in file] for role in ("bos_token", "eos_token"))
    return any(len({t["content"] if isinstance(t, dict) else t for t in own}) > 1 for own in named)


def _json(path: str) -> Any:
    return json.loads(Path(path).read_bytes())
