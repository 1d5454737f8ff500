"""`shardmill verify`: check a build, and name each bad file."""

import os
import sys

from shardmill.cli.options import add_cores, answer, at_least, inspecting_parser, require_no_build
from shardmill.inspect.verify import repair, verify
from shardmill.jobs.audit import Audit


def main(arguments: list[str]) -> None:
    parser = inspecting_parser("verify")
    parser.add_argument("--repair", action="store_true", help="mark bad files for the next run")
    parser.add_argument(
        "--sample",
        type=at_least(0),
        default=256,
        metavar="N",
        help="documents to tokenize again from each split of each source and mix (default: 256)",
    )
    parser.add_argument("--seed", type=int, default=0, help="draws another sample")
    add_cores(parser, "files to check at once")
    options = parser.parse_args(arguments)
    os.chdir(options.directory)
    if options.repair:
        require_no_build()
    audit = verify(options.cores, options.sample, options.seed)
    marked = None
    if options.repair:
        require_no_build()  # again, since the checks may have taken hours
        marked = repair(audit)
    facts = {
        "sound": not audit.problems,
        "problems": [{"file": p.file, "cause": p.cause} for p in sorted(audit.problems.values())],
        "unchecked": sorted(audit.unchecked),
        "checked": {
            key: audit.counts[key]
            for key in ("files", "bytes", "documents", "retokenized", "dropped_rows")
        },
        "marked": marked or [],
    }
    answer(options, facts, _text(audit, marked))
    sys.exit(1 if audit.problems else 0)


def _text(audit: Audit, marked: list[str] | None) -> str:
    counts, problems = audit.counts, sorted(audit.problems.values())
    lines = [f"{problem.file}: {problem.cause}." for problem in problems]
    lines += [f"Not checked: {what}." for what in sorted(audit.unchecked)]
    lines.append(
        f"Checked {counts['files']:,} files ({counts['bytes'] / 1e6:,.1f} MB) and "
        f"{counts['documents']:,} documents, and tokenized {counts['retokenized']:,} again."
    )
    if counts["dropped_rows"]:
        lines.append(f"Compared {counts['dropped_rows']:,} dropped rows with what they matched.")
    if not problems:
        verdict = "No fault was found in the rest." if audit.unchecked else "The build is sound."
    elif marked is None:
        verdict = f"{len(problems):,} bad file(s)."
        if any(problem.mark for problem in problems):
            verdict += " Add --repair to mark them for the next run."
    else:
        verdict = f"Marked {len(marked):,} of {len(problems):,} bad file(s)."
        verdict += " Run the build again, then verify it." if marked else ""
        if len(marked) < len(problems):
            verdict += " Files that are foreign or unreadable, or whose inputs are gone, were left."
    return "\n".join([*lines, verdict])
