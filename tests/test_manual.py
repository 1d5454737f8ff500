"""The manual's commands and snippets, as they stand there, in a folder that `init` has made."""

import os
import re
import sys

import pytest
import yaml

from corpus import jsonl_gz, prose
from project import ROOT, run
from shardmill.config.load import check_config

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("README.md", "config/README.md", "docs/*.md")
    for path in sorted(ROOT.glob(pattern))
}
# These install things or need a trainer. test_recipes.py and test_trainers.py run what they can.
ELSEWHERE = re.compile(r"^(make|pip|\./|litgpt|python pretrain)|\$[{A-Z]", re.M)
NOT_TASKS = ("config/README.md", "docs/architecture.md", "docs/benchmarks.md")
BASE = {"tokenizer": {"name": "t"}, "sources": {"web": {"files": "a"}, "code": {"files": "b"}}}


def blocks(page):
    return re.findall(r"(?s)```(\w*)\n(.*?)```", PAGES[page])


@pytest.mark.parametrize("page", [page for page in PAGES if page not in NOT_TASKS])
def test_a_pages_commands_work(page, tmp_path):
    if not page.endswith("first-build.md"):
        run([sys.executable, "-m", "shardmill", "init"], tmp_path)
    (tmp_path / "web.jsonl.gz").write_bytes(jsonl_gz(map(prose, range(400))))
    script = []
    for language, text in blocks(page):
        text = text.replace("/data/web/**/", f"{tmp_path}/")
        if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
            script.append(f"cat > {named[1]} <<'END'\n{text}END")
        elif language == "python" and page.endswith(("datasets.md", "results.md")):
            script.append(f"python <<'END'\n{text}END")
        elif language == "sh" and not ELSEWHERE.search(text):
            script.append(text)
    assert re.search(r"^(shardmill|cp) ", script := "\n".join(script), re.M)
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    run(["bash", "-exc", script], tmp_path, env=environment)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_settings_are_valid_and_its_links_lead_somewhere(page):
    for language, text in blocks(page):
        if language == "yaml" and "axolotl" not in text:
            values = yaml.safe_load(text)
            if "filters" in values:
                values = {"sources": {"web": {"files": "a"} | values}}
            check_config(BASE | values, page)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = ((ROOT / page).parent / target if target else ROOT / page).resolve()
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
