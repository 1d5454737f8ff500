"""From a mix's config to the shards it draws on and the spec of its selection."""

from collections import defaultdict

from shardmill.config.mixes import MixConfig
from shardmill.config.model import Config
from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError, some
from shardmill.fetch.listing import Listing
from shardmill.stages.mixes.spec import BudgetSpec, Label, Member, Slice, SliceSpec, Weight
from shardmill.stages.tokens.spec import judging_rule


class Draws:
    def __init__(self, name: str, config: Config, listings: dict[str, Listing]) -> None:
        self._name, self._config = name, config
        self._labels: dict[Label, int] = {}
        self._members: list[Member] = []
        self._subsets: dict[str, dict[str, list[Shard]]] = {s: defaultdict(list) for s in listings}
        for source, listing in listings.items():
            for shard in listing.shards:
                self._subsets[source][shard.subset].append(shard)

    def spec(self) -> SliceSpec | BudgetSpec:
        mix = self._config.mixes[self._name]
        return self._slice_spec(mix) if mix.slices else self._budget_spec(mix)

    def _slice_spec(self, mix: MixConfig) -> SliceSpec:
        slices = []
        for source, cut in mix.slices.items():
            for split, fractions in (("train", cut.train), ("test", cut.test)):
                if "*" in fractions and len(fractions) > 1:
                    raise self._error(
                        f"`*` stands for every subset of {source}, so it stands alone"
                    )
                for subset, fraction in fractions.items():
                    share = fraction * len(cut.shard_index) / cut.shards
                    slices += [
                        Slice(label, split, share, cut.pieces(fraction), cut.shard_index)
                        for label in self._use(source, subset)
                    ]
        return SliceSpec(
            mix=self._name,
            seed=mix.seed,
            labels=list(self._labels),
            members=self._members,
            slices=slices,
        )

    def _budget_spec(self, mix: MixConfig) -> BudgetSpec:
        assert mix.tokens
        weights = []
        shares = mix.weights or dict.fromkeys(mix.from_ or self._config.usual_sources(), 1.0)
        if not shares:
            raise self._error("no source is tokenized")
        total = sum(sorted(shares.values()))
        for name, weight in sorted(shares.items()):
            source, _, subset = name.partition("/")
            if subset and source in shares:
                raise self._error(f"`{name}` is a part of `{source}`. Weigh one or the other")
            weights.append(Weight(name, self._use(source, subset or "*"), weight / total))
            if not self._config.sources[source].tokenize:
                raise self._error(f"a budget needs the tokens of {source}. Set `tokenize: true`")
        return BudgetSpec(
            mix=self._name,
            seed=mix.seed,
            labels=list(self._labels),
            members=self._members,
            tokens=0 if mix.tokens == "all" else mix.tokens,
            max_epochs=mix.max_epochs,
            weights=weights,
        )

    def _use(self, source: str, subset: str) -> list[int]:
        """Draw on a subset, or on all of them for `*`, and return their labels."""
        if source not in self._subsets:
            raise self._error(f"there is no source `{source}`; there are {some([*self._subsets])}")
        subsets = self._subsets[source]
        if subset != "*" and subset not in subsets:
            known = f"it has {some(sorted(subsets), 30)}"
            unnamed = "its `files` has no {subset}, so it can only be taken whole"
            raise self._error(
                f"{source} has no subset `{subset}`; {unnamed if '' in subsets else known}"
            )
        names = sorted(subsets) if subset == "*" else [subset]
        rule = judging_rule(self._config.is_tokenized(source))
        for name in names:
            if (source, name) not in self._labels:
                label = self._labels[source, name] = len(self._labels)
                self._members += [Member(label, f"{rule}/{shard.key}") for shard in subsets[name]]
        return [self._labels[source, name] for name in names]

    def _error(self, problem: str) -> ShardmillError:
        return ShardmillError(f"mixes.{self._name}: {problem}.")
