"""Where things live, relative to the working directory."""

import re
from pathlib import Path

RESULTS = "results"
MANIFEST = f"{RESULTS}/manifest.json"
REPORT = f"{RESULTS}/report.html"
TOKENIZER = f"{RESULTS}/tokenizer"
TOKENS = f"{RESULTS}/tokens"
TOKENS_MANIFEST = f"{TOKENS}/manifest.json"
BAD_ROWS = f"{RESULTS}/bad-rows"
DROPPED_ROWS = f"{RESULTS}/dropped"

# Shardmill's own records. The manifest lists nothing below this folder.
STATE = f"{RESULTS}/.shardmill"
PLAN = f"{STATE}/plan.db"
RECEIPTS = f"{STATE}/receipts"
HASHES = f"{STATE}/hashes.json"  # of the files that were touched after their job
CLAIMS = f"{STATE}/claims"
UNFINISHED = f"{STATE}/unfinished"  # exists from the start of a build until its manifest

# Renewed whenever work is pending. That makes the plan out of date, and with it the stale jobs.
PENDING = ".snakemake/shardmill-pending"

MANIFEST_JOB = "manifest/all"
DEFAULT_CONFIG = "config/config.yaml"


def receipt_path(job_id: str) -> str:
    return f"{RECEIPTS}/{job_id}.json"


def log_path(job_id: str) -> str:
    return f"logs/{job_id}.log"


def escape(name: str) -> str:
    """Percent-escape what Snakemake, SLURM or a trainer's list of paths cannot carry."""
    return re.sub(r"[^\w./+=-]", lambda odd: "".join(f"%{b:02X}" for b in odd[0].encode()), name)


def workflow_root() -> Path:
    """The folder with the Snakefile: inside the package in a wheel, above it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "bundle" if (package / "bundle").is_dir() else package.parents[2]
