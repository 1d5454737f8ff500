"""Find the config, check it, and word what is wrong with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.jobs.job import digest
from shardmill.jobs.planfile import earlier_settings
from shardmill.paths import DEFAULT_CONFIG, RECEIPTS
from shardmill.urls import redact

IMPLIED = f"the default {DEFAULT_CONFIG}"  # the origin of a config that the user did not name
_BUILDABLE = {"sources", "exports"}


class _AsTyped(yaml.SafeLoader):
    """Leaves scalars as text, for the config's types to read: to YAML, 010 is 8 and `no` false."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        if kind is not yaml.ScalarNode or tag.endswith((":null", ":merge")):
            return tag
        return tag if value.lower() in ("true", "false") else self.DEFAULT_SCALAR_TAG

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:  # YAML keeps the last, which would silently lose a source
                raise yaml.MarkedYAMLError(
                    None, None, f"`{key.value}` is given twice", key.start_mark
                )
            seen.add(str(key.value))
            if key.value != "<<":
                key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


def read_config_files(
    paths: Sequence[str | Path], loader: type[yaml.SafeLoader] = _AsTyped
) -> dict[str, Any]:
    """Later files override earlier ones key by key, as with Snakemake's --configfile."""
    values: dict[str, Any] = {}
    for path in paths:
        try:
            text = Path(path).read_bytes()
            # JSON may be indented with tabs, which YAML forbids.
            text = text.expandtabs() if str(path).endswith(".json") else text
            loaded = yaml.load(text, loader) or {}
        except (OSError, ValueError, yaml.YAMLError) as error:
            for mark in (getattr(error, f"{part}_mark", None) for part in ("context", "problem")):
                if mark:
                    mark.name, mark.buffer = str(path), None  # its line may hold a credential
            raise ShardmillError(f"cannot read the config {path}: {error}") from None
        if not isinstance(loaded, dict):
            raise ShardmillError(f"{path} must hold keys such as `tokenizer:` and `sources:`")
        values = _merged(values, loaded)
    return values


def resolve_config(values: Mapping[str, Any], files: Sequence[str | Path]) -> tuple[Config, str]:
    """The config to build, and where it came from. `values` is what Snakemake has read."""
    if files or values.keys() & _BUILDABLE:
        values = _with_typed_text(values, files)
        origin = " ".join(os.path.relpath(path) for path in files) or "the given settings"
    elif os.path.exists(DEFAULT_CONFIG):
        values, origin = _merged(own_section(read_config_files([DEFAULT_CONFIG])), values), IMPLIED
    else:
        raise ShardmillError(
            f"no --configfile was given, and {os.getcwd()} has no {DEFAULT_CONFIG}. Name your "
            "config, or write one to start from with `shardmill init`."
        )
    config = check_config(values, origin)
    if origin == IMPLIED:
        _refuse_forgotten_config(config)
    return config, origin


def _refuse_forgotten_config(config: Config) -> None:
    earlier = earlier_settings()
    if earlier is None or not os.path.isdir(RECEIPTS):
        return
    harmless = ("the demo", IMPLIED, DEFAULT_CONFIG)
    if earlier.origin not in harmless and earlier.config_digest != digest(config.model_dump()):
        raise ShardmillError(
            f"results/ was built from {earlier.origin}, but no --configfile was given, so this "
            f"command would use {IMPLIED} on it. Pass --configfile, or another --directory."
        )


def check_config(values: Mapping[str, Any], origin: str) -> Config:
    # A section whose entries are all commented out reads as null.
    present = {k: v for k, v in values.items() if v is not None or k not in Config.model_fields}
    try:
        return Config.model_validate(present)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise ShardmillError(f"in {origin}:{redact(problems)}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        cause = "this key is required"
    elif problem["type"] in ("model_type", "dict_type"):
        cause = f"expected keys and values, not {problem['input']!r}"
    elif problem["type"].startswith(("greater_than", "less_than")):
        cause = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']}"
    else:
        cause = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
    return f"{place}: {cause}" if place else cause


def own_section(values: dict[str, Any]) -> dict[str, Any]:
    """Of the config of a workflow that imports this one, the part that it passes on."""
    found = [own for own, _ in _sections(values, values) if own.keys() & _BUILDABLE]
    return found[0] if found else values


def _with_typed_text(values: Mapping[str, Any], files: Sequence[str | Path]) -> Any:
    """Undo Snakemake's reading of the files, but keep what --config or a Snakefile changed."""
    whole = read_config_files(files), read_config_files(files, yaml.SafeLoader)
    # A workflow that imports this one may pass any section of its own config.
    typed, parsed = max(
        _sections(*whole), key=lambda pair: sum(pair[1].get(k) == v for k, v in values.items())
    )
    return _restored(values, typed, parsed)


def _sections(typed: Any, parsed: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(typed, dict) and isinstance(parsed, dict):
        yield typed, parsed
        for key in typed:
            yield from _sections(typed[key], parsed.get(key))


def _restored(value: Any, typed: Any, parsed: Any) -> Any:
    if value == parsed:
        return typed
    if not all(isinstance(each, Mapping) for each in (value, typed, parsed)):
        return value
    kept = {}
    for name in typed:  # in the file's order, which decides that of a mix's slices
        key = name if name in parsed else yaml.safe_load(name)
        if key in value:
            kept[name] = _restored(value[key], typed[name], parsed[key])
        elif name in value:
            kept[name] = value[name]
    return _merged(kept, {key: value[key] for key in value if key not in parsed})


def _merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
