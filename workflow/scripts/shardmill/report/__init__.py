"""One self-contained HTML page about a build, from its receipts alone."""

from shardmill.paths import RESULTS

PAGE = f"{RESULTS}/report.html"
