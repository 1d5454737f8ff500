"""Where things live, relative to the working directory."""

import hashlib
import re
from pathlib import Path

RESULTS = "results"
MANIFEST = f"{RESULTS}/manifest.json"
TOKENIZER = f"{RESULTS}/tokenizer"
TOKENS = f"{RESULTS}/tokens"
TOKENS_MANIFEST = f"{TOKENS}/manifest.json"
BAD_ROWS = f"{RESULTS}/bad-rows"

# Shardmill's own records. The manifest lists nothing below this folder.
STATE = f"{RESULTS}/.shardmill"
PLAN = f"{STATE}/plan.db"
RECEIPTS = f"{STATE}/receipts"
DONE = f"{STATE}/done"
CLAIMS = f"{STATE}/claims"
ROW_FATES = f"{STATE}/rows"

# Renewed whenever work is pending. That makes the plan out of date, and with it the stale jobs.
PENDING = ".snakemake/shardmill-pending"
PLANNED = ".snakemake/shardmill-planned"  # stands for PLAN in Snakemake

DEFAULT_CONFIG = "config/config.yaml"


def receipt_path(job_id: str) -> str:
    return f"{RECEIPTS}/{job_id}.json"


def done_path(job_id: str) -> str:
    """The empty file that stands for a job in Snakemake, which deletes outputs as it sees fit."""
    return f"{DONE}/{wildcard(job_id)}.done"


def log_path(job_id: str) -> str:
    return f"logs/{wildcard(job_id)}.log"


def wildcard(job_id: str) -> str:
    """A job's name in Snakemake. It becomes one folder name in a path where sbatch expands `%`."""
    plain = re.sub(r"[^A-Za-z0-9_./+=-]", "_", job_id)
    if plain == job_id and len(plain) <= 200:
        return plain
    return f"{plain[:180]}-{hashlib.sha256(job_id.encode()).hexdigest()[:16]}"


def escape(name: str) -> str:
    """Percent-escape what Snakemake, SLURM or a trainer's list of paths cannot carry."""
    return re.sub(r"[^\w./+=-]", lambda odd: "".join(f"%{b:02X}" for b in odd[0].encode()), name)


def workflow_root() -> Path:
    """The folder with the Snakefile: inside the package in a wheel, above it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "bundle" if (package / "bundle").is_dir() else package.parents[2]
