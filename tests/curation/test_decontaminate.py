import json
import random

import pytest

from corpus import jsonl
from curation.test_dedup import CHINESE, dropped, prose
from everything import clean_hashes
from servers import Server, Website
from shardmill.errors import ShardmillError

INSTRUCTION = prose("instruction", 40)
QUESTIONS = [prose(f"q{number}", 12 + number % 40) for number in range(200)]


def build(project, pages, items=QUESTIONS, **settings):
    project.write("data/a.jsonl", jsonl(pages))
    project.write("bench.jsonl", "\n".join(json.dumps({"question": own}) for own in items))
    benchmark = {"files": "bench.jsonl", **(settings or {"text": "question"})}
    project.config["decontaminate"] = {"quiz": benchmark}
    project.build()
    return {row["row"]: row["match_row"] for row in dropped(project) if row["match_name"] == "quiz"}


def page(number, quoted):
    return f"{prose(number)}. {quoted}\n{prose(-number - 1)}"


def test_an_item_is_found_whatever_its_case_spacing_punctuation_or_one_word(project):
    draw, pages = random.Random(1), []
    for number, question in enumerate(QUESTIONS):
        words = question.upper().split()
        if len(words) >= 15:
            words[draw.randrange(len(words))] = "other"
        pages.append(page(number, "".join(w + draw.choice([" ", ",\n", " - "]) for w in words)))
    assert build(project, pages) == {number: number for number in range(200)}
    ledger = {"items": 200, "too_short": 0, "documents_dropped": 200}
    assert project.manifest["decontaminate"] == {"quiz": ledger}
    assert "It matches row 7 of bench.jsonl (quiz)" in project.shardmill(
        "locate", "--file", "data/a.jsonl", "--row", "7"
    )
    assert json.loads(project.shardmill("verify", "--json"))["checked"]["dropped_rows"] > 0


def test_half_an_item_pieces_far_apart_and_a_shared_instruction_match_nothing(project):
    words = QUESTIONS[28].split()
    scattered = f" {prose('between', 60)} ".join(
        " ".join(words[n : n + 8]) for n in range(0, 40, 8)
    )
    halves = [" ".join(words[:16]), " ".join(words[16:32])]  # at the end and start of two rows
    pages = [page(0, INSTRUCTION), scattered, *halves, page(1, QUESTIONS[3])]
    assert build(project, pages, template=INSTRUCTION + " {question}") == {4: 3}


def test_repeated_short_and_chinese_items(project):
    chinese = "".join(random.Random(2).choices(CHINESE, k=40))
    items = [*[QUESTIONS[5]] * 30, "What is two and two?", "", chinese]
    pages = [page(0, QUESTIONS[5]), page(1, items[30]), f"前{chinese[:20]}，{chinese[21:]}后"]
    assert build(project, pages, items) == {0: 0, 2: 32}
    assert project.manifest["decontaminate"]["quiz"]["too_short"] == 2


def test_the_copy_that_is_kept_is_a_clean_one(project):
    clean = prose(0, 400)
    project.config["dedup"] = True
    assert build(project, [f"{clean} {QUESTIONS[0]}", clean, clean]) == {0: 0}
    assert [(row["row"], row["match_row"]) for row in dropped(project)] == [(0, 0), (2, 1)]


def test_an_edited_benchmark_rebuilds_the_shards_that_it_affects(project):
    project.write("data/b.jsonl", jsonl([page(0, QUESTIONS[0]), prose(9)]))
    pages = [page(1, QUESTIONS[199]), prose(8)]
    build(project, pages, QUESTIONS[:100])
    build(project, pages)
    assert [job for job in project.worked if job.startswith("tokenize")] == ["tokenize/web/a"]
    assert project.hashes() == clean_hashes(project)


def test_a_remote_benchmark(project):
    site = Server(Website())
    site.app.files["test.jsonl"] = jsonl(QUESTIONS)
    try:
        assert build(project, [page(0, QUESTIONS[4]), "a"], files=f"{site.url}/test.jsonl") == {
            0: 4
        }
    finally:
        site.stop()
    assert project.build() == [] and "Nothing to clean" in project.shardmill("clean")


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        (["yes", "no"], {}, "decontaminate.quiz: none of its 2 item"),
        (QUESTIONS, {"files": "nothing/*"}, 'decontaminate.quiz: "nothing/\\*" matches no file'),
        (QUESTIONS, {"text": "text"}, "bench.jsonl, line 1: no field `text`"),
    ],
)
def test_a_benchmark_that_could_match_nothing_is_refused(project, items, settings, message):
    with pytest.raises(ShardmillError, match=message):
        build(project, ["a"], items, **settings)
