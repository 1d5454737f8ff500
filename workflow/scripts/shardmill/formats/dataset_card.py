"""The README.md from which `datasets.load_dataset` takes a folder's splits and columns."""

from typing import Any

import yaml

from shardmill.formats.column_types import WIDE, Type, storable

_HUB_SPLITS = {"val": "validation"}


def card(title: str, patterns: dict[str, Any], text: str, columns: Type = None) -> str:
    """With `columns`, files that lack some of them load together with those that do not."""
    files = [{"split": _HUB_SPLITS.get(split, split), "path": p} for split, p in patterns.items()]
    header: dict[str, Any] = {"configs": [{"config_name": "default", "data_files": files}]}
    if isinstance(columns, dict):
        features = _features({name: storable(kind) for name, kind in columns.items()})
        header["dataset_info"] = {"features": features}
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n# {title}\n\n{text}\n"


def _features(columns: dict[str, Type]) -> list[dict[str, Any]]:
    return [{"name": name, **_feature(kind)} for name, kind in columns.items()]


def _feature(kind: Type) -> dict[str, Any]:
    if isinstance(kind, dict):
        return {"struct": _features(kind)}
    if isinstance(kind, list):
        inner = _feature(kind[0])
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": "int64" if kind == WIDE else kind}
