import base64
import json
from collections import Counter
from html.parser import HTMLParser

from corpus import expected_ids, jsonl, texts

MARKUP = '</pre><script>alert("x")</script><img src=x onerror=y> &lt; <!-- {{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, project):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed((project.results / "report.html").read_text())
        self.text = "|".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data)


def test_markup_in_a_document_or_a_name_stays_text(project):
    project.write("data/<b>{subset}/0.jsonl", jsonl([MARKUP, "\x1b[2J"]))
    project.config["sources"]["web"]["files"] = "data/{subset}/*"
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.build()
    page = Page(project)
    assert {MARKUP, r"\x1b[2J", "web/<b>{subset}"} <= set(page.texts)
    assert not page.tags & {"script", "img", "link"}
    assert not {name for name, _ in page.attributes} & {"src", "href", "onerror"}


def test_the_figures_are_the_builds(project):
    documents = texts(300, words=(1, 300))
    project.write("data/0.jsonl", jsonl([*documents[:100], "", None]))
    project.write("data/1.jsonl", jsonl(documents[100:]))
    project.config["mixes"] = {"m": {"tokens": 5000, "weights": {"web": 1}}}
    project.config["datasets"] = {"d": {"format": "llmc", "max_tokens": 200}}
    project.build()
    page, manifest = Page(project), project.manifest
    lengths, size = list(map(len, expected_ids(documents))), len("".join(documents).encode())
    web = manifest["sources"]["web"]
    counts = f"{web['train_tokens']:,}|{web['val_tokens']:,}|300"
    assert f"web|100.00%|{counts}|{size / 1000:.0f} kB|{size / sum(lengths):.2f}" in page.text
    for digits, count in Counter(length.bit_length() for length in lengths).items():
        title = f"{count} documents of {2 ** (digits - 1)}–{2**digits - 1} tokens"
        assert ("title", title) in page.attributes
    assert (
        f"web|100.00%|100.00%|{manifest['mixes']['m']['weights']['web']['tokens']:,}" in page.text
    )
    assert "source web|empty text|2|0.66%" in page.text
    too_long = manifest["datasets"]["d"]["train"]["dropped"]["too_long"]
    assert f"dataset d, train|over max_tokens|{too_long}|" in page.text


def test_the_page_does_not_follow_batches_or_threads(project, monkeypatch):
    project.write("data/0.jsonl", jsonl(["", *texts(200)]))
    project.build()
    receipt = project.results / ".shardmill/receipts/tokenize/web/0.json"
    before = project.hashes(), json.loads(receipt.read_bytes())["stats"]
    receipt.unlink()
    monkeypatch.setattr("shardmill.corpus.readers.lines.BATCH_BYTES", 10)
    project.build(threads=2)
    assert (project.hashes(), json.loads(receipt.read_bytes())["stats"]) == before


def test_snakemake_makes_the_page_and_puts_it_in_its_own_report(project):
    project.write("data/0.jsonl", jsonl(texts(20)))
    project.snakemake("report")
    page = (project.results / "report.html").read_bytes()
    project.snakemake("--report", "all.html")
    assert base64.b64encode(page) in (project.folder / "all.html").read_bytes()
