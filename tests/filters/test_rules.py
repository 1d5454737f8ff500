"""Each rule, on texts that break it alone."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus import prose
from shardmill.config.sources import SourceConfig
from shardmill.corpus.filters import FOR_ENGLISH, Filters, gopher_repetition
from shardmill.corpus.filters.pages import Pages, RowError

GOOD = prose(0)
LINES = GOOD.split("\n")
ODD_TEXTS = st.text("ab .\n\r\t-'[1]{é水😀\u2028", max_size=60)


def judged(filters, text, row=None):
    """The text as it is kept, or the reason. Its neighbours in the batch must not matter."""
    own = [own.as_filter() for own in SourceConfig(files="x", filters=filters).filters]
    texts, reasons = Filters(own).apply([text], [row])
    others, other_reasons = Filters(own).apply(["", "a\n\na", text, GOOD], [row] * 4)
    assert (others[2], other_reasons.get(2)) == (texts[0], reasons.get(0))
    return reasons.get(0, texts[0])


def words(text):
    rest, found = "".join(text.split()), []
    for length in Pages([text], []).words.lengths.tolist():
        found, rest = [*found, rest[:length]], rest[length:]
    assert not rest
    return found


@pytest.mark.parametrize(
    "cut",
    [
        '"|Hello|,|" Dr. Lee said|.',
        "(|it is|n't well|-|known|)|...",
        "the U.S. mill|'s 3.5|km cost $|20|, e.g. 5|%|!|!",
        "see https://a.org/b-c?d=e or me@mail.example.org|.",
        "one|,|two end|.|Next 1|-|2 a|/|b a_b 😀|😀 :-)",
    ],
)
def test_words(cut):
    assert words(cut.replace("|", "")) == re.split("[| ]", cut)


@given(ODD_TEXTS)
def test_lines_are_those_of_splitlines(text):
    lines = (pages := Pages([text + "x"], [])).lines
    assert lines.lengths.tolist() == list(map(len, pages.texts[0].splitlines()))
    spans = zip(lines.starts, lines.stops, strict=True)
    stripped = [pages.texts[0][start:stop] for start, stop in spans]
    assert stripped == list(map(str.strip, pages.texts[0].splitlines()))


@given(st.lists(st.sampled_from(["ab", "ab", "ab", "cde", "fghi"]), min_size=1, max_size=90))
def test_n_grams_are_counted_as_by_hand(page):
    expected = []
    for n in range(2, 11):
        grams = [tuple(page[at : at + n]) for at in range(len(page) - n + 1)]
        if n <= 4:
            top = Counter(grams).most_common(1)
            expected.append(sum(len(" ".join(gram)) * times for gram, times in top))
            continue
        seen, at, characters = set(), 0, 0
        while at < len(grams):
            characters += len("".join(grams[at])) if grams[at] in seen else 0
            at, _ = at + (n if grams[at] in seen else 1), seen.add(grams[at])
        expected.append(characters)
    cut = Pages([" ".join(page)], []).words
    found = gopher_repetition._gram_characters(cut.keys, cut.lengths, cut.edges)
    assert found[:, 0].tolist() == expected


BROKEN = {
    "gopher_repetition/repeated_paragraphs": GOOD + "\n\na\nb" * 3,
    "gopher_repetition/repeated_paragraph_characters": "\n\n".join([GOOD, "a", "b", GOOD]),
    "gopher_repetition/repeated_lines": GOOD + "\nMenu" * 6,
    "gopher_repetition/repeated_line_characters": "\n".join(
        LINES[:4] + LINES[:1] + ["a", "b"] + LINES[:1]
    ),
    "gopher_repetition/top_2_gram": GOOD + " buy now" * 40,
    "gopher_repetition/repeated_5_grams": " ".join(LINES + LINES[:3]),
    "gopher_quality/too_few_words": LINES[0],
    "gopher_quality/short_words": "a of to " * 20,
    "gopher_quality/long_words": GOOD.replace("e", "e" * 9),
    "gopher_quality/too_many_hashes": GOOD + " #tag" * 20,
    "gopher_quality/too_many_ellipses": GOOD.replace("and", "and... and…"),
    "gopher_quality/bullet_lines": "- " + GOOD.replace("\n", "\n  • ") + "\n",
    "gopher_quality/ellipsis_lines": GOOD.replace(".\n", "... \n", 3),
    "gopher_quality/too_few_letters": GOOD + " 1984" * 30,
    "gopher_quality/too_few_stop_words": GOOD.replace(" and ", " und ").replace(" of ", " von "),
    "c4/lorem_ipsum": GOOD + "\nIt says Lorem IPSUM here.",
    "c4/curly_bracket": GOOD + "\nIt says { here too.",
    "c4/too_few_sentences": "Dr. Lee came. He left!\nIs that it? It is.\nNo end to this line",
    "fineweb/blank": " \n ",
    "fineweb/unpunctuated_lines": GOOD.replace(".", ""),
    "fineweb/short_lines": GOOD + "".join(f"\nItem {n}" for n in range(20)),
    "fineweb/repeated_line_characters": f"{GOOD}\n{LINES[0]}",
    "fineweb/list": GOOD.replace("\n", "\n" * 9),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_rule_drops_its_text_whatever_its_line_ends(reason):
    for text in (BROKEN[reason], BROKEN[reason].replace("\n", "\r\n")):
        assert judged([reason.partition("/")[0]], text) == reason


def test_thresholds_can_be_moved_or_turned_off():
    assert judged(list(FOR_ENGLISH), GOOD) == GOOD
    for least in (5, None, False, "off"):
        assert judged([{"gopher_quality": {"min_words": least}}], LINES[0]) == LINES[0]
    assert judged([{"gopher_quality": {"max_words": 9}}], GOOD) == "gopher_quality/too_many_words"
    german = BROKEN["gopher_quality/too_few_stop_words"]
    assert judged([{"gopher_quality": {"stop_words": ["und", "von"]}}], german) == german
    lengths = [judged([{"length": {"min": 2, "max": 3}}], "水" * n) for n in range(1, 5)]
    assert lengths == ["length/too_short", "水水", "水水水", "length/too_long"]


def test_c4_removes_lines_and_later_filters_see_that():
    junk = ["Home", "No mark at the end", "Turn on JavaScript { now.", "See our Privacy Policy."]
    junk += ["And so on...", f"A {'w' * 1001} word.", ""]
    cited = "  " + GOOD.replace(".\n", ".[12][edit] \n").replace("of", "of[citation needed]", 1)
    text = "\n".join([*junk, cited, *junk])
    assert judged(["c4", {"length": {"max": len(GOOD)}}], text) == GOOD
    assert judged([{"c4": {"terminal_punctuation": False}}], text).startswith("No mark at")
    assert "[12][edit]" in judged([{"c4": {"citations": 0, "terminal_punctuation": 0}}], text)
    assert judged([{"c4": {"min_sentences": 0}}], "Home") == "c4/no_line_left"


@given(st.lists(ODD_TEXTS, min_size=1, max_size=6))
def test_no_text_depends_on_its_batch(batch):
    loose = {"min_sentences": 1, "min_words_per_line": 1, "terminal_punctuation": False}
    quality = {"min_words": 1, "min_mean_word_length": None, "min_words_with_letters": None}
    for own in (
        ("gopher_repetition", {}),
        ("gopher_quality", quality),
        ("c4", loose),
        ("fineweb", {}),
    ):
        texts, reasons = Filters([own]).apply(batch, [])
        for index, text in enumerate(batch):
            alone, reason = Filters([own]).apply([text], [])
            assert (alone[0], reason.get(0)) == (texts[index], reasons.get(index))


def test_pii():
    gone = "Mail a.b+c@mail.example.co.uk, <José@x.de>, 8.8.8.8:53, (2606:4700::1111) or 1.1.1.1."
    assert judged([{"pii": {"email": "E", "ip": "I"}}], gone) == "Mail E, <E>, I:53, (I) or I."
    kept = "@name, left-pad@1.3.0, a@b, 10.0.0.1, 192.168.1.1, 1.2.3.4.5, 999.1.1.1, 2024:10:11"
    assert judged(["pii"], kept) == kept
    assert judged([{"pii": {"ip": False}}], "x@y.org 8.8.8.8") == "email@example.com 8.8.8.8"


@pytest.mark.parametrize(
    ("keys", "kept", "dropped"),
    [
        ({"min": 3}, [3, 3.5, "3", " 4.0 "], [2.9, "-1", None, ""]),
        ({"max": 0}, [0, -1], [1, float("nan")]),
        ({"in": ["en", "no", 1]}, ["en", "no", 1.0, "1", ["x", "en"]], ["de", True, None]),
        ({"not_in": True}, [False, None, "false"], [True, "TRUE"]),
        ({"matches": r"\.edu/"}, ["http://a.edu/b"], ["http://a.education/", None]),
    ],
)
def test_field(keys, kept, dropped):
    filters = [{"field": {"name": "meta.x", **keys}}]
    verdicts = [judged(filters, "t", {"meta": {"x": value}}) for value in kept + dropped]
    assert [own == "t" for own in verdicts] == [True] * len(kept) + [False] * len(dropped)


def test_a_score_that_is_no_number_is_not_dropped_in_silence():
    with pytest.raises(RowError, match="`score` is '3,5', and `min` and `max` need a number"):
        judged([{"field": {"name": "score", "min": 3}}], "t", {"score": "3,5"})
