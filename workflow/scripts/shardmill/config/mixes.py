"""The `mixes` section."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, model_validator

from shardmill.config.base import LARGEST, Count, Section, Text, as_list

# How far int(shards / fraction) may move a fraction before that is a mistake and not rounding.
ROUNDING_TOLERANCE = 0.05

Fraction = Annotated[float, Field(ge=1e-9, allow_inf_nan=False)]


def _as_mapping(value: Any) -> Any:
    return value if isinstance(value, dict) else {} if value is None else {"*": value}


Fractions = Annotated[
    dict[Text, Fraction],
    BeforeValidator(_as_mapping, json_schema_input_type=float | dict[str, float]),
]


def _budget(value: Any) -> Any:
    if str(value).strip().lower() == "all":
        return "all"
    return TypeAdapter(Annotated[Count, Field(gt=0)]).validate_python(value)


class SliceConfig(Section):
    shards: int = Field(default=1, ge=1, le=10**9)
    """Each shuffled subset is cut into int(shards / fraction) pieces."""
    shard_index: Annotated[
        list[Annotated[int, Field(ge=0)]],
        Field(min_length=1),
        BeforeValidator(as_list, json_schema_input_type=int | list[int]),
    ] = [0]
    """The piece to take, or a list of them."""
    train: Fractions = {}
    """A fraction for each subset, or one number for every subset."""
    test: Fractions = {}
    """The same for the test split."""

    def pieces(self, fraction: float) -> int:
        return int(self.shards / fraction)

    @model_validator(mode="after")
    def _cuts_exist(self) -> Self:
        if not (self.train or self.test):
            raise ValueError("give `train` or `test`, such as `train: 1`")
        if len(set(self.shard_index)) < len(self.shard_index):
            raise ValueError("`shard_index` names a piece twice")
        for fraction in (*self.train.values(), *self.test.values()):
            pieces = self.pieces(fraction)
            if not pieces or self.shards / pieces > fraction * (1 + ROUNDING_TOLERANCE):
                exact = " or ".join(f"{self.shards / n:.6g}" for n in (pieces + 1, pieces) if n)
                raise ValueError(
                    f"with `shards: {self.shards}`, the fraction {fraction:g} cannot be cut: a "
                    f"subset has int(shards / fraction) = {pieces} piece(s). The nearest exact "
                    f"choices are {exact}; more `shards` allow finer ones."
                )
            if max(self.shard_index) >= pieces:
                raise ValueError(
                    f"`shard_index` {max(self.shard_index)} does not exist: at the fraction "
                    f"{fraction:g} the pieces are 0 to {pieces - 1}"
                )
        return self


class MixConfig(Section):
    slices: dict[Text, SliceConfig] = {}
    """Row slices, by source."""
    tokens: Annotated[int | Literal["all"], PlainValidator(_budget, int | str)] | None = None
    """A budget of training tokens, such as 10B, or `all` for every document once."""
    from_: Annotated[list[Text], Field(min_length=1), BeforeValidator(as_list)] | None = Field(
        None, alias="from"
    )
    """With `tokens: all`, the sources and subsets to take. By default every tokenized source."""
    weights: dict[Text, Annotated[float, Field(ge=0, le=LARGEST, allow_inf_nan=False)]] = {}
    """The budget's shares, by `source` or `source/subset`. They need not add up to anything."""
    max_epochs: float = Field(default=1, gt=0, le=100_000, allow_inf_nan=False)
    """How often a budget may use a source."""
    seed: int = Field(default=42, ge=0)
    """Decides which rows are taken, and their order."""
    parquet: bool | None = None
    """Whether to write the text too. By default only slice mixes do."""
    parts: int | None = Field(default=None, ge=1, le=99_999)
    """The number of training files. By default it follows the size of the input."""

    def sources(self, everything: Iterable[str]) -> set[str]:
        return {
            name.partition("/")[0]
            for name in self.slices or self.weights or self.from_ or everything
        }

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.slices and (self.tokens or self.weights or self.max_epochs != 1):
            raise ValueError("a mix has `slices` or a budget (`tokens` and `weights`), not both")
        if self.tokens == "all":
            if self.weights or self.max_epochs != 1:
                raise ValueError("`tokens: all` takes each document once, so it has no `weights`")
        elif self.from_:
            raise ValueError("`from` goes with `tokens: all`")
        elif not self.slices and not (self.tokens and any(self.weights.values())):
            raise ValueError("give `slices`, or both `tokens` and `weights`, or `tokens: all`")
        if self.parquet is None:
            self.parquet = bool(self.slices)
        return self
