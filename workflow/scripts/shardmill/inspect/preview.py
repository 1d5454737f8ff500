"""What a config would build, as the stages estimate it. Nothing is written under results/."""

import os
import tempfile

from shardmill import stages
from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.stages.forecast import Facts, Forecast
from shardmill.stages.planner import make_plan, sections_of

START_SECONDS, JOB_SECONDS = 2, 0.02


def preview(config: Config, cores: int) -> tuple[Facts, Forecast]:
    os.environ |= {"FASTOKENS_BPE_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}  # for timing
    facts: Facts = {"tokenizer": None, **{section: {} for section in stages.STAGES}}
    facts |= {"download_bytes": None, "disk_bytes": None, "seconds": None, "cores": cores}
    with tempfile.TemporaryDirectory(prefix="shardmill-preview-") as folder:
        forecast = Forecast(config, folder)
        try:
            for stage in stages.modules("estimate", sections_of(config)):
                facts |= stage.estimate(forecast)
            if forecast.can_plan:  # also for all that a build refuses before its first job
                facts |= _totals(facts, forecast, cores)
        except ShardmillError as error:
            forecast.problems.append(str(error))
    return facts | {"problems": forecast.problems}, forecast


def _totals(facts: Facts, forecast: Forecast, cores: int) -> Facts:
    jobs = make_plan(forecast.config, forecast.listings, is_trial=True).jobs
    shards = (shard for own in forecast.listings.values() if not own.frozen for shard in own.shards)
    files = (file for shard in shards for file in shard.files)
    downloads = sum({f.path: f.stored_bytes() or 0 for f in files if f.download in jobs}.values())
    disk = [own.get("disk_bytes") for section in stages.STAGES for own in facts[section].values()]
    if not disk or None in disk:
        return {"download_bytes": downloads}
    return {
        "download_bytes": downloads,
        "disk_bytes": sum(disk) + downloads,
        "seconds": round(START_SECONDS + (forecast.seconds + len(jobs) * JOB_SECONDS) / cores, 1),
    }
