"""Each dataset's size, before `min_tokens` and `max_tokens`, and so at most."""

from shardmill.formats.catalog import FORMATS, format_module
from shardmill.stages.datasets.plan import sources_of
from shardmill.stages.forecast import Facts, Forecast

PACKED_TEXT_SHARE = 0.4


def estimate(forecast: Forecast) -> Facts:
    datasets: Facts = {}
    for name, settings in forecast.config.datasets.items() if forecast.can_plan else ():
        datasets[name] = {"format": settings.format}
        sources = sources_of(name, settings, forecast.config)
        if forecast.sizes.keys() >= set(sources):
            sizes = [forecast.sizes[source] for source in sources]
            tokens = sum(size.tokens for size in sizes)
            if FORMATS[settings.format].is_flat:  # what is held out cannot be told from a sample
                dtype = "uint16" if forecast.token_bytes == 2 else "int32"
                format_module(settings.format).require_usable(name, dtype, 1)
            if FORMATS[settings.format].is_text:  # without the other fields
                disk = PACKED_TEXT_SHARE * sum(size.text_bytes for size in sizes)
                forecast.seconds += sum(size.read_seconds for size in sizes)
                datasets[name]["disk_bytes"] = forecast.written(disk)
                continue
            disk = (
                4 * tokens if FORMATS[settings.format].packed else sum(map(forecast.stored, sizes))
            )
            disk = 2 * disk if settings.labels else disk
            datasets[name] |= {"tokens": round(tokens), "disk_bytes": forecast.written(disk)}
    return {"datasets": datasets}
