"""Each mix's size, and whether its budget can be met."""

from shardmill.printable import short
from shardmill.stages.forecast import Facts, Forecast, Size
from shardmill.stages.mixes.budget import largest_budget, shortfall
from shardmill.stages.mixes.draws import Draws
from shardmill.stages.mixes.spec import ORIGIN, BudgetSpec

TOLERANCE = 0.1  # of an estimate; a budget this near to the limit may go either way
PARQUET_SHARE = 0.55  # of its text's size, with snappy
_WORDING = {True: "can be met", False: "cannot be met", None: "is too near the limit to tell"}


def estimate(forecast: Forecast) -> Facts:
    return {"mixes": {n: _mix(forecast, n) for n in forecast.config.mixes if forecast.can_plan}}


def _mix(forecast: Forecast, name: str) -> Facts:
    spec, total = Draws(name, forecast.config, forecast.listings).spec(), Size()
    sizes = [forecast.sizes[label] for label in spec.labels if label in forecast.sizes]
    facts: Facts = {}
    if isinstance(spec, BudgetSpec) and not spec.tokens:
        for size in sizes:
            total.add(size)
    elif isinstance(spec, BudgetSpec):
        facts = {"budget": spec.tokens, "can_be_met": None}
        verdict = "cannot be judged, since a source of it was not estimated"
        if len(sizes) == len(spec.labels):
            facts |= _budget(forecast, spec, sizes, total)
            epochs = ", ".join(f"{n} {own['epochs']:.3g}" for n, own in facts["weights"].items())
            verdict = (
                f"{_WORDING[facts['can_be_met']]}; {facts['scarce']} runs out at "
                f"{short(facts['largest'])}. Epochs: {epochs}"
            )
        forecast.notes.append(f"mix {name}: the budget of {short(spec.tokens)} tokens {verdict}.")
    if len(sizes) < len(spec.labels):
        return facts
    for cut in () if isinstance(spec, BudgetSpec) else spec.slices:
        size = sizes[cut.label]
        lost = size.val_tokens / max(size.tokens, 1) if cut.split == "train" else 0
        total.add(size, (1 - lost) * len(cut.indices) / cut.pieces)
    disk = forecast.stored(total) + total.documents * ORIGIN.itemsize
    if forecast.config.mixes[name].parquet:  # which means reading its sources again
        forecast.seconds += sum(size.read_seconds for size in sizes)
        disk += total.text_bytes * PARQUET_SHARE
    if not all(member.tokenized for member in spec.members):
        forecast.seconds += total.encode_seconds
    forecast.sizes[name] = total
    return facts | {"tokens": round(total.tokens), "disk_bytes": forecast.written(disk)}


def _budget(forecast: Forecast, spec: BudgetSpec, sizes: list[Size], total: Size) -> Facts:
    available, weights = {}, {}
    for weight in spec.weights:
        own = [sizes[label] for label in weight.labels]
        available[weight.name] = round(sum(size.tokens - size.val_tokens for size in own))
        epochs = spec.tokens * weight.share / max(available[weight.name], 1)
        weights[weight.name] = {"available": available[weight.name], "epochs": epochs}
        for size in own:
            held_out = size.val_tokens / max(size.tokens, 1)
            total.add(size, epochs * (1 - held_out) + held_out)
    largest, scarce = largest_budget(spec, available)
    doubt = 0 if forecast.exact.issuperset(source for source, _ in spec.labels) else TOLERANCE
    verdict = None if abs(spec.tokens - largest) < doubt * largest else spec.tokens <= largest
    if verdict is False:
        forecast.problems.append(("by estimate, " if doubt else "") + shortfall(spec, available))
    return {"can_be_met": verdict, "largest": largest, "scarce": scarce, "weights": weights}
