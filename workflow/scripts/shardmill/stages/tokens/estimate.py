"""Each source as the model will see it, and its size."""

import re
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from shardmill.corpus.filters import Filters
from shardmill.corpus.shard import FileRange
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import Listing, list_source
from shardmill.fetch.recorded import Record
from shardmill.fetch.splits import UncountedError
from shardmill.jobs.receipt import load_receipt
from shardmill.printable import quoted, with_loss_marked
from shardmill.stages.forecast import Facts, Forecast, Size
from shardmill.stages.tokens.funnel import filter_summary
from shardmill.stages.tokens.models import Models
from shardmill.stages.tokens.sizes import Estimate, Estimator
from shardmill.stages.tokens.sources import advice_on, checked_listing
from shardmill.stages.tokens.spec import judging_rule
from shardmill.tokenizer.chat import Chat, Marked
from shardmill.tokenizer.freeze import frozen_files
from shardmill.tokenizer.frozen import PUBLISHED, FreezeSpec
from shardmill.tokenizer.library import Tokenizer

SAMPLE_BYTES = 72 << 20  # of text, shared among the sources
SOURCE_BYTES = range(2 << 20, 32 << 20)
EXAMPLE_CHARACTERS, DROPPED_CHARACTERS, DROPPED_EXAMPLES = 600, 200, 4


def estimate(forecast: Forecast) -> Facts:
    sources = _Sources(forecast)
    tokenizer = sources.tokenizer() if forecast.config.tokenizer else None
    if forecast.config.dedup or forecast.config.decontaminate:
        forecast.notes.append(
            "These figures are from before `dedup` and `decontaminate` drop rows."
        )
    return {"tokenizer": tokenizer, "sources": {n: sources.one(n) for n in forecast.config.sources}}


def _counts(size: Size, with_tokens: bool) -> Facts:
    names = ["documents", "dropped", "text_bytes"]
    names += ["tokens", "val_tokens"] if with_tokens else []
    return {name: round(getattr(size, name)) for name in names}


class _Sources:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast, config = forecast, forecast.config
        self._models = Models(config, is_trial=True)
        self._models.fetch_into(forecast.folder)
        if config.tokenizer:
            self._freeze(msgspec.convert(config.tokenizer.model_dump(), FreezeSpec))
        self._estimator = Estimator(forecast.folder if config.tokenizer else "", config)

    def _freeze(self, spec: FreezeSpec) -> None:
        forecast = self._forecast
        self._frozen, files = frozen_files(spec, [])
        for name, content in files.items():
            Path(forecast.folder, name).write_bytes(content)
        self._tokenizer = Tokenizer(files[PUBLISHED])
        forecast.token_bytes = np.dtype(self._frozen.dtype).itemsize

    def tokenizer(self) -> Facts:
        facts = msgspec.structs.asdict(self._frozen)
        lines = ["Tokenizer {name}: {vocab_size:,} ids as {dtype}, by {engine}".format_map(facts)]
        for role, where in (("bos", "before"), ("eos", "after")):
            facts[role] = list(map(self._tokenizer.id_to_token, ids := facts[f"{role}_ids"]))
            tokens = " ".join(map("{} ({})".format, facts[role], ids))
            lines.append(
                f"  {role.upper()}: {f'{tokens} {where} each document' if ids else 'none'}"
            )
        self._forecast.paragraphs.append("\n".join(lines))
        return facts

    def one(self, name: str) -> Facts:
        forecast, notes = self._forecast, list[str]()
        if forecast.config.sources[name].frozen:
            return self._as_built(name)
        budget = SAMPLE_BYTES // len(forecast.config.sources)
        budget = min(max(budget, SOURCE_BYTES.start), SOURCE_BYTES.stop)
        try:
            listing = self._list(name, notes)
            filters = Filters(self._models.filters[name])
            estimate = self._estimator.estimate(listing, budget, filters)
        except ShardmillError as error:
            prefix = f"sources.{name}: "
            forecast.problems.append(prefix + str(error).removeprefix(prefix))
            return {}
        facts = {
            "files": sum(len(shard.files) for shard in listing.shards),
            "sampled_files": estimate.sampled_files,
            "exact": estimate.exact,
            "notes": notes + estimate.notes,
            "example": estimate.example and self._example(name, *estimate.example),
        }
        forecast.notes += advice_on({name: listing})
        forecast.notes += [f"{name}: {note}." for note in notes + estimate.notes]
        forecast.sizes.update(((name, subset), own) for subset, own in estimate.subsets.items())
        if notes or not (size := estimate.total):
            return facts
        if filters:
            facts |= self._filtered(name, estimate, filters)
        if not (size.documents or size.filtered):
            problem = "has no text" if estimate.exact else "has no text in any row that was sampled"
            forecast.problems.append(f"sources.{name} {problem}. Check its `files` and `text`.")
        if estimate.exact:
            forecast.exact.add(name)
        is_tokenized = forecast.config.is_tokenized(name)
        forecast.sizes[name] = size
        forecast.seconds += size.read_seconds + (size.encode_seconds if is_tokenized else 0)
        facts |= _counts(size, with_tokens=bool(forecast.config.tokenizer))
        return facts | {"disk_bytes": round(forecast.stored(size)) if is_tokenized else 0}

    def _as_built(self, name: str) -> Facts:
        forecast, total = self._forecast, Size()
        listing = forecast.listings[name] = checked_listing(Record(name, True), forecast.config)
        rule = judging_rule(forecast.config.is_tokenized(name))
        for shard in listing.shards:
            stats = load_receipt(f"{rule}/{shard.key}").stats
            dropped, val = sum(stats["dropped"].values()), stats.get("val", {}).get("tokens", 0)
            tokens = stats.get("train", {}).get("tokens", 0) + val
            size = Size(stats["rows"] - dropped, dropped, stats.get("text_bytes", 0), tokens, val)
            total.add(size)
            forecast.sizes.setdefault((name, shard.subset), Size()).add(size)
        forecast.sizes[name] = total
        forecast.exact.add(name)
        forecast.notes.append(f"{name} is frozen, so its figures are those of its last build.")
        return {"exact": True, "disk_bytes": 0} | _counts(total, with_tokens=True)

    def _filtered(self, name: str, estimate: Estimate, filters: Filters) -> Facts:
        size = estimate.total
        assert size
        rows, order = size.documents + size.dropped, [own for own, _ in self._models.filters[name]]
        unread = {"empty": size.dropped - sum(size.filtered.values())}
        lines, examples = [filter_summary(name, order, rows, size.filtered | unread)], []
        for reason in sorted(size.filtered, key=lambda reason: -size.filtered[reason]):
            file, row, text = estimate.filtered[reason]
            text = filters.masked(text[: 10 * EXAMPLE_CHARACTERS])
            examples.append({"reason": reason, "file": file.origin, "row": row, "text": text})
            if len(examples) <= DROPPED_EXAMPLES:
                start = " ".join(text.split())[:DROPPED_CHARACTERS]
                lines.append(f"{reason}: {file.origin}, row {row}\n{quoted(start)}")
        self._forecast.paragraphs.append("\n".join(lines))
        shares = {reason: count / rows for reason, count in size.filtered.items()}
        return {"filtered": shares, "dropped_examples": examples}

    def _list(self, name: str, notes: list[str]) -> Listing:
        record, config = Record(name, is_trial=True), self._forecast.config
        try:
            return self._forecast.listings.setdefault(name, checked_listing(record, config))
        except UncountedError:
            source = config.sources[name]
            assert source.dataset
            notes.append(
                f"not estimated, nor are mixes and datasets: placing {source.dataset.split} means "
                "downloading its files to count their rows. The document is from the whole split"
            )
            whole = {"split": re.sub(r"\[.*?\](\(\w+\))?", "", source.dataset.split)}
            dataset = source.dataset.model_copy(update=whole)
            return list_source(record, source.model_copy(update={"dataset": dataset}))

    def _example(self, name: str, file: FileRange, row: int, text: str) -> Facts:
        """The document decoded from its ids, so that it shows what the tokenizer loses."""
        if not self._estimator.encoder:
            place = f"{name}: {file.origin}, row {row}"
            self._forecast.paragraphs.append(f"{place}\n{quoted(text, EXAMPLE_CHARACTERS)}")
            return {"file": file.origin, "row": row, "text": text}
        frozen, encoded = self._frozen, self._estimator.encoder.encode([text])
        ids, facts = encoded.ids.tolist(), {"file": file.origin, "row": row}

        def role(position: int) -> str:
            if position < len(frozen.bos_ids) and ids[position] == frozen.bos_ids[position]:
                return "BOS"
            is_eos = ids[position] in frozen.eos_ids
            is_last = position >= len(ids) - len(frozen.eos_ids)
            return "EOS" if is_eos and (is_last or isinstance(text, Chat)) else ""

        shown = ""
        for mark, positions in groupby(range(len(ids)), role):
            decoded = self._tokenizer.decode([ids[p] for p in positions])
            shown += f"[{mark} {decoded}]" if mark else decoded
        legend = ""
        if file.with_loss or type(text) is Marked:
            loss = facts["loss"] = self._estimator.encoder.loss_of([text], encoded).ids.tolist()
            shown = with_loss_marked(self._tokenizer.decode, ids, loss)
            legend = f"\n  The {sum(loss):,} tokens between ⟦ and ⟧ have loss."
        ends = ids if len(ids) <= 10 else [*ids[:5], "...", *ids[-5:]]
        self._forecast.paragraphs.append(
            f"{name}: {file.origin}, row {row}\n{quoted(shown, EXAMPLE_CHARACTERS)}\n"
            f"  {len(ids):,} ids: {' '.join(map(str, ends))}{legend}"
        )
        return facts | {"ids": ids, "text": shown}
