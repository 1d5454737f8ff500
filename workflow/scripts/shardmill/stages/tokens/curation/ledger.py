"""The manifest's account of duplicates and benchmarks."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardmill.corpus.verdicts import DUPLICATES
from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.run import Run
from shardmill.printable import format_table
from shardmill.stages.tokens.curation.spec import CLOSE_JOB, FILES, INDEX_JOB, SETTLE_JOB

Ledger = dict[str, Any]


def close_curation(spec: dict[str, Any], run: Run) -> Ledger:
    from shardmill.stages.tokens.curation.dropped import Places, described

    hits, ledger = Counter[str](), Ledger()
    for receipt in run.needed():
        hits.update(receipt.stats.get("hits", {}))
        if receipt.job == INDEX_JOB:
            ledger["decontaminate"] = receipt.stats["benchmarks"]
        elif receipt.job == SETTLE_JOB:
            places, stats = Places(FILES), receipt.stats
            largest = [described(places, row) | {"copies": n} for n, row in stats["largest"]]
            ledger["dedup"] = {"overlap": stats["overlap"], "largest_clusters": largest}
    for name, benchmark in ledger.get("decontaminate", {}).items():
        benchmark["documents_dropped"] = hits[name]
    return ledger


def curation_ledgers(built: Built, sources: Ledger) -> Ledger:
    if CLOSE_JOB not in built.receipts:
        return {}
    ledgers = built.receipts[CLOSE_JOB].stats
    dropped = sum((Counter(source["dropped"]) for source in sources.values()), Counter[str]())
    overlap = ledgers.get("dedup", {}).get("overlap", {}).values()
    hits = (own["documents_dropped"] for own in ledgers.get("decontaminate", {}).values())
    copies = sum(dropped[reason] for reason in DUPLICATES)
    if (sum(sum(own.values()) for own in overlap), sum(hits)) != (copies, dropped["contaminated"]):
        raise UnbalancedError("the dropped rows", [CLOSE_JOB])
    return ledgers


def curation_summary(manifest: Ledger) -> Iterator[str]:
    if "dedup" in manifest:
        rows = [
            [name, *(own["dropped"].get(reason, 0) for reason in DUPLICATES)]
            for name, own in manifest["sources"].items()
        ]
        yield format_table(["source", "exact copies", "near copies"], rows)
    if benchmarks := manifest.get("decontaminate"):
        rows = [[name, *own.values()] for name, own in benchmarks.items()]
        yield format_table(["benchmark", "items", "too short to check", "documents dropped"], rows)
