"""The quality filters. Each is a module here, with

Settings                 its keys and their defaults, from which the config's types are made
judge(pages, settings)   yields each rule's name, and a mask of the pages that break it
editing(settings)        if it edits text: the least settings that give the same edits
check(settings)          if its keys can disagree: raises ValueError
fields(settings)         if it looks at a row's other fields: their names, or ALL_FIELDS
"""

import math
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from shardmill.corpus.filters.pages import Pages
from shardmill.corpus.user_code import file_of

FOR_ENGLISH = ("gopher_repetition", "gopher_quality", "c4", "fineweb")
NAMES = ("length", "field", "language", *FOR_ENGLISH, "classifier", "pii", "python")

Filter = tuple[str, dict[str, Any]]  # its name and its settings


@cache
def module_of(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def reads(filters: list[Filter]) -> list[str]:
    """The files of the user's Python, and the models, which may be URLs."""
    code = (file_of(own["function"]) for _, own in filters if "function" in own)
    return [*code, *(own["model"] for _, own in filters if "model" in own)]


def editors(filters: list[Filter]) -> list[Filter]:
    """All that has to run again on the rows that have passed."""
    editing = ((name, own) for name, own in filters if hasattr(module_of(name), "editing"))
    return [
        (name, module_of(name).editing(_settings(name, own))._asdict()) for name, own in editing
    ]


def _settings(name: str, values: dict[str, Any]) -> Any:
    return module_of(name).Settings(**values)


class Filters:
    def __init__(self, filters: list[Filter]) -> None:
        self._steps = []
        self.fields: tuple[str, ...] = ()
        for name, values in filters:
            module, settings = module_of(name), _settings(name, values)
            self.fields += module.fields(settings) if hasattr(module, "fields") else ()
            # A threshold that is off becomes NaN, to which every comparison is false.
            defaults = settings._field_defaults.items()
            off = [key for key, default in defaults if type(default) in (int, float)]
            settings = settings._replace(**{k: math.nan for k in off if values.get(k, 0) is None})
            self._steps.append((name, module, settings))
        self._masking = [(m.masked, own) for _, m, own in self._steps if hasattr(m, "masked")]

    def __bool__(self) -> bool:
        return bool(self._steps)

    def apply(self, texts: list[str], rows: list[Any]) -> tuple[list[str], dict[int, str]]:
        """The edited texts, empty where one is dropped, and the reason for each of those."""
        pages, reasons = Pages(list(texts), rows), dict[int, str]()
        with np.errstate(all="ignore"):  # a page that is gone has no words to divide by
            for name, module, settings in self._steps:
                for rule, broken in module.judge(pages, settings) if pages.alive.any() else ():
                    if len(found := np.flatnonzero(broken & pages.alive)):
                        reasons |= dict.fromkeys(found.tolist(), f"{name}/{rule}")
                        pages.alive[found] = False
                        if not pages.alive.any():
                            break
        for index in reasons:
            pages.texts[index] = ""
        return pages.texts, reasons

    def masked(self, value: Any) -> Any:
        """Any text or nest of texts, without what `pii` replaces."""
        for mask, settings in self._masking:
            value = mask(value, settings)
        return value
