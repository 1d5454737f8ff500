"""A source with `frozen: true` is taken as its receipts describe it, with no look at its files."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from shardmill.config.model import Config
from shardmill.corpus.verdicts import ShardSpec
from shardmill.errors import ShardmillError, some
from shardmill.fetch.listing import AsBuilt, Listing, reading_settings
from shardmill.jobs.claims import find_claims
from shardmill.jobs.job import FORCED, Job, digest
from shardmill.jobs.plan import Plan
from shardmill.jobs.planfile import planned_ids
from shardmill.jobs.receipt import Receipt, find_receipt
from shardmill.paths import TOKENIZER
from shardmill.stages.tokens.curation.spec import INDEX_JOB, LIST_JOB, SETTLE_JOB
from shardmill.stages.tokens.spec import judging_rule
from shardmill.tokenizer.frozen import FREEZE_JOB

_WAY_OUT = "Undo the change, or bring its files back and remove `frozen`."


def frozen_listing(name: str, config: Config) -> Listing:
    """With the config's way of reading, so that a change in it shows."""
    rule, source = judging_rule(config.is_tokenized(name)), config.sources[name]
    jobs = [job for job in planned_ids() if job.startswith(f"{rule}/{name}/")]
    claimed = (own.job_id for own in find_claims(f"sources/{name}"))
    receipts = {job: find_receipt(job) for job in jobs or claimed if job.startswith(f"{rule}/")}
    built = [receipt for receipt in receipts.values() if receipt]
    if not built or len(built) < len(receipts):
        state = (
            f"only {len(built):,} of its {len(receipts):,} shards" if built else "no shard of it"
        )
        raise ShardmillError(
            f"sources.{name} is frozen, but results/ has {state}"
            f"{'' if rule == 'tokenize' else ' without tokens'}. Build it once without `frozen`, "
            "or copy its results here, with results/.shardmill."
        )
    specs = [msgspec.convert(receipt.spec, ShardSpec) for receipt in built]
    if not jobs:  # the last build left it out, so the order is made anew
        specs.sort(key=lambda spec: spec.shard.files[0].origin)
    settings = reading_settings(source)
    for key in ("format", *(("per_line", "delimiter", "quotes") if not source.files else ())):
        settings.pop(key, None)  # the files or the dataset told these
    shards = [
        replace(spec.shard, files=tuple(replace(file, **settings) for file in spec.shard.files))
        for spec in specs
    ]
    sizes = {path: record.bytes for receipt in built for path, record in receipt.read.items()}
    addresses = {f.download: f.origin for shard in shards for f in shard.files if f.remote}
    readings = {spec.shard.key: spec.other_readings for spec in specs}
    return Listing(shards, addresses, frozen=AsBuilt(sizes, readings))


def require_no_work(plan: Plan, receipts: dict[str, Receipt]) -> None:
    """Refuse a build that would have to read a frozen source, before it touches anything."""
    frozen = [job for job in plan.jobs.values() if job.frozen and job.rule != "download"]
    for job in frozen:
        if cause := _cause(job, plan, receipts.get(job.id)):
            raise ShardmillError(f"sources.{job.frozen} is frozen, and {cause}")
    if (freeze := plan.jobs.get(FREEZE_JOB)) and freeze.reason and frozen:
        _require_same_tokenizer(freeze, frozen, receipts.get(FREEZE_JOB))
    if compared := [
        job for job in frozen if SETTLE_JOB in job.needs and job.entry.startswith("sources/")
    ]:
        _require_same_copies(plan, compared, receipts)


def _has_work(job: Job) -> bool:
    """A job that is only forced writes the same bytes, so the jobs after it end at once."""
    return job.has_own_reason and job.reason != FORCED


def _cause(job: Job, plan: Plan, receipt: Receipt | None) -> str:
    if job.entry.startswith(("mixes/", "datasets/")):
        # A mix is shuffled anew when any of its sources changes.
        first = plan.by_entry[job.entry][0]
        needs = (plan.jobs[need] for need in first.needs if job.entry.startswith("mixes/"))
        if _has_work(job) or any(
            _has_work(own) for own in needs if own.entry.startswith("sources/")
        ):
            return (
                f"{job.entry.replace('/', '.', 1)} would have to read its text. Only its tokens "
                "can be used: give a mix `parquet: false`, and take it out of datasets of text."
            )
        return ""
    if receipt and not receipt.is_outdated and not receipt.has_settings_of(job):
        keys = _differences(receipt.spec, msgspec.json.decode(msgspec.json.encode(job.spec)))
        return f"it was built with {some(list(dict.fromkeys(keys)), 3, '; ')}. {_WAY_OUT}"
    if not receipt:
        return f"it was built without `dedup` or `decontaminate`, or has been cleaned. {_WAY_OUT}"
    if _has_work(job):
        return f'"{job.title}" would have to run again, since {job.reason}. {_WAY_OUT}'
    if job.rule == "scan" and INDEX_JOB in job.needs and _has_work(plan.jobs[INDEX_JOB]):
        return f"it was decontaminated against other benchmarks. {_WAY_OUT}"
    return ""


def _differences(built: Any, asked: Any, key: str = "") -> list[str]:
    if isinstance(built, dict) and isinstance(asked, dict):
        return [own for k in built | asked for own in _differences(built.get(k), asked.get(k), k)]
    if key == "files" and len(built) == len(asked):
        return _differences(built[0], asked[0])
    if built == asked:
        return []
    known = {
        "with_loss": "no loss mask, which a dataset with labels needs",
        "other_readings": "no other source reading its files in this way",
        **dict.fromkeys(
            ("curated", "screened", "band_rows", "decontaminates"),
            "other settings of `dedup` or `decontaminate`",
        ),
    }
    shown = "its default" if built is None else msgspec.json.encode(built).decode()[:300]
    return [known.get(key) or f"`{key.replace('field', 'text')}` at {shown}"]


def _require_same_tokenizer(freeze: Job, frozen: list[Job], built: Receipt | None) -> None:
    from shardmill.tokenizer.freeze import frozen_files

    facts, files = frozen_files(replace(freeze.spec, engine="tokenizers"), [])
    parts = msgspec.to_builtins(facts) | msgspec.to_builtins(freeze.spec)
    parts |= {f"{TOKENIZER}/{name}": hashlib.sha256(own).hexdigest() for name, own in files.items()}
    for job in frozen:
        used = job.needs.get(FREEZE_JOB, [])
        if any(not built or parts.get(name) != built.part(name) for name in used):
            raise ShardmillError(
                f"sources.{job.frozen} is frozen, and was built with another tokenizer or other "
                f"settings of it, which {TOKENIZER} holds. {_WAY_OUT}"
            )


def _require_same_copies(plan: Plan, frozen: list[Job], receipts: dict[str, Receipt]) -> None:
    """Which of a shard's rows are copies depends only on the shards before it."""
    listed, built = plan.jobs[LIST_JOB].spec.shards, receipts.get(LIST_JOB)
    sources = {job.key: job.frozen for job in frozen}
    last = max(number for number, (key, _) in enumerate(listed) if key in sources)
    earlier = listed[: last + 1]
    match = next(job for job in plan.jobs.values() if job.rule == "match_rows")
    if (
        not built
        or digest(built.spec["shards"][: last + 1]) != digest(earlier)
        or any(_has_work(plan.jobs[f"scan/{key}"]) for key, _ in earlier)
        or (match.id in receipts and receipts[match.id].spec["threshold"] != match.spec.threshold)
    ):
        raise ShardmillError(
            f"sources.{sources[earlier[-1][0]]} is frozen, so `dedup` cannot drop other rows of "
            "it. But the settings of `dedup` have changed, or a source that comes before it has. "
            "List new sources after the frozen ones."
        )
