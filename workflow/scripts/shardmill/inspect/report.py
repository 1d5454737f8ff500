"""One self-contained page about a build. It holds nothing that differs between equal builds."""

from pathlib import Path
from typing import Any

import jinja2

from shardmill.jobs.built import Built
from shardmill.printable import printable, short
from shardmill.stages.tokens.funnel import funnels
from shardmill.stages.tokens.profile import source_profiles


def render(manifest: dict[str, Any], built: Built) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"short": short, "count": "{:,}".format, "percent": "{:.2%}".format}
    optional = ("mixes", "datasets", "exports", "dedup", "decontaminate")
    sections: dict[str, Any] = {name: {} for name in optional} | manifest
    sections |= {"profiles": source_profiles(built), "funnels": funnels(built, manifest)}
    return printable(environment.get_template("report.html").render(sections))
