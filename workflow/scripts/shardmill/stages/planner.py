"""From a config to the list of jobs."""

from shardmill import stages
from shardmill.config.model import Config
from shardmill.fetch.listing import Listing
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan
from shardmill.paths import MANIFEST_JOB


def sections_of(config: Config) -> set[str]:
    return {section for section in stages.STAGES if getattr(config, section)}


def make_plan(config: Config, listings: dict[str, Listing], is_trial: bool = False) -> Plan:
    plan = Plan(is_trial)
    for stage in stages.modules("plan", sections_of(config)):
        stage.add_jobs(plan, config, listings)
    rule, key = MANIFEST_JOB.split("/")
    manifest = Job(
        rule=rule,
        key=key,
        entry="build/manifest",
        title="Account for the build",
        step="shardmill.inspect.manifest:write_manifest",
        spec=config.model_dump(mode="json", by_alias=True),
        version=3,
        needs={job_id: [] for job_id, job in plan.jobs.items() if not job.has_final},
        is_final=True,
        mem_mb=500 + sum(8 + len(job.reads) for job in plan.jobs.values()) // 400,
        minutes=10 + len(plan.jobs) // 2000,
    )
    plan.add(manifest)
    return plan
