"""`shardmill run`: Snakemake, with Shardmill's Snakefile and profiles."""

import os
import sys
from importlib.util import find_spec

from shardmill.paths import workflow_root


def main(arguments: list[str]) -> None:
    snakefile = str(workflow_root() / "Snakefile")
    # Keeps the working directory off the import path, where a tokenize.py would break Python.
    # Unlike -P, it reaches the Snakemake processes that start cluster jobs.
    os.environ["PYTHONSAFEPATH"] = "1"
    command = [sys.executable, "-m", "snakemake", "--snakefile", snakefile]
    os.execv(sys.executable, [*command, *_with_own_profiles(arguments)])


def _with_own_profiles(arguments: list[str]) -> list[str]:
    """`--profile slurm` names Shardmill's profile, unless the user has a folder of that name."""
    resolved: list[str] = []
    for argument in arguments:
        resolved += argument.split("=", 1) if argument.startswith("--profile=") else [argument]
        named = resolved[-2:] in (["--profile", "slurm"], ["--profile", "profiles/slurm"])
        if named and not any(
            os.path.exists(f"{resolved[-1]}/{file}.yaml") for file in ("config", "profile")
        ):
            resolved[-1] = str(workflow_root() / "profiles" / "slurm")
    return resolved


def slurm_executor() -> str:
    """For profiles/slurm. Without the plugin, Snakemake would only call the name invalid."""
    if not find_spec("snakemake_executor_plugin_slurm"):
        sys.exit(
            "Error: Snakemake's SLURM executor is not installed. Run "
            "`pip install snakemake-executor-plugin-slurm`, or install Shardmill as "
            "`shardmill[slurm]`."
        )
    return "slurm"
