"""A source's `filters`. Each filter's keys and defaults are the `Settings` of its module."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    model_serializer,
    model_validator,
)

from shardmill.config.base import Section, as_list, as_switch
from shardmill.corpus.filters import NAMES, Filter, module_of
from shardmill.urls import has_credentials


class _Keys(Section):
    model_config = ConfigDict(use_attribute_docstrings=False)  # made classes have no source
    filter_name: ClassVar[str]

    @model_validator(mode="after")
    def _consistent(self) -> Any:
        module = module_of(self.filter_name)
        if has_credentials(getattr(self, "model", "")):
            raise ValueError("the model's URL has a password or a query. Download the file first")
        getattr(module, "check", id)(module.Settings(**dict(self)))
        return self


def _off(value: Any) -> Any:
    return None if as_switch(value) is False else value


def _texts(values: Any) -> Any:
    if values is not None and not (values := list(map(str, as_list(values)))):
        raise ValueError("the list is empty")
    return values


def _keys_of(name: str) -> type[BaseModel]:
    settings, fields = module_of(name).Settings, dict[str, Any]()
    for key, kind in get_type_hints(settings, include_extras=True).items():
        default = settings._field_defaults.get(key, ...)
        if kind in (list[str], list[str] | None):
            kind = Annotated[kind, BeforeValidator(_texts, json_schema_input_type=Any)]
        elif type(default) in (int, float) or name == "pii":
            kind = Annotated[kind | None, BeforeValidator(_off, kind | bool | None)]
        fields[key] = kind, Field(default, alias=key.removesuffix("_"))
    title = name.title().replace("_", "") + "Filter"
    model = create_model(title, __base__=_Keys, __doc__=module_of(name).__doc__, **fields)
    model.filter_name = name
    return model


class _OneFilter(Section):
    model_config = _Keys.model_config

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        """A name may stand alone, and so may the value of a filter's first key."""
        value = {value: None} if isinstance(value, str) else value
        if not isinstance(value, dict) or len(value) != 1:
            raise ValueError(
                "each item names one filter, with that filter's keys below it or in braces, such "
                "as `- length: {min: 200}`"
            )
        ((name, keys),) = value.items()
        if name not in NAMES:
            return value
        if keys is None or as_switch(keys) is True:
            return {name: {}}
        if keys is False:
            raise ValueError(f"to turn `{name}` off, take it out of the list")
        takes_one = name in ("python", "language") and not isinstance(keys, dict)
        return {name: {module_of(name).Settings._fields[0]: keys} if takes_one else keys}

    @model_serializer
    def _only_its_own(self) -> dict[str, Any]:
        name, keys = self.as_filter()
        return {name: {key.removesuffix("_"): value for key, value in keys.items()}}

    def as_filter(self) -> Filter:
        (name,) = self.model_fields_set
        return name, dict(getattr(self, name))


if TYPE_CHECKING:
    FilterConfig = _OneFilter
else:
    _choices = {name: (_keys_of(name), None) for name in NAMES}
    FilterConfig = create_model("FilterConfig", __base__=_OneFilter, **_choices)
