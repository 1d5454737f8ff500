"""From the characters that have loss to the tokens that overlap them.

The fast engines give no offsets. But a document's tokens nearly always hold its bytes, apart from
spaces, which tokenizers add and drop. Where they do not, the text up to each edge is encoded.
"""

import re
import zlib
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.formats.documents import Documents, edges_of
from shardmill.tokenizer.chat import Marked
from shardmill.tokenizer.definition import BYTE_OF
from shardmill.tokenizer.library import Tokenizer

_ADLER = 65521
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


class LossMasks:
    def __init__(self, tokenizer: Tokenizer, vocab_size: int) -> None:
        tokens = [tokenizer.id_to_token(number) or "" for number in range(vocab_size)]
        if sum(token.startswith("Ġ") for token in tokens) > sum("▁" in token for token in tokens):
            as_bytes = str.maketrans({own: chr(byte) for own, byte in BYTE_OF.items()})
            pieces = [token.translate(as_bytes).encode("latin-1", "ignore") for token in tokens]
        else:
            found = ((_BYTE.fullmatch(token), token.replace("▁", " ")) for token in tokens)
            pieces = [bytes.fromhex(byte[1]) if byte else text.encode() for byte, text in found]
        for number, content in tokenizer.added_tokens.items():
            pieces[number] = content.encode()
        self._measures = np.column_stack(_measured(pieces)).astype(np.int32)

    def of(
        self, texts: list[str], framed: Documents, start_ids: Callable[[Any, int], list[int]]
    ) -> Documents:
        """A byte for each token: 1 where it has loss. Only a plain document has it on its first.

        `start_ids` gives the ids of a text's first so many characters, with no BOS or EOS.
        """
        stops = np.cumsum(framed.lengths)
        starts = stops - framed.lengths
        sizes, sums = self._measures.take(framed.ids, axis=0).T
        ends = edges_of(sizes)
        marked = [(i, text) for i, text in enumerate(texts) if isinstance(text, Marked)]
        numbers = np.array([number for number, _ in marked], np.int64)
        frames = np.array([(own.bos, own.eos, len(own.edges)) for _, own in marked], np.int64)
        bos, eos, counts = frames.reshape(-1, 3).T
        firsts, lasts = starts[numbers] + bos, stops[numbers] - eos

        pieces, after_space = [], []
        for _, text in marked:
            cuts = [0, *text.edges, len(text)]
            pieces += [text[a:b].encode() for a, b in zip(cuts, cuts[1:], strict=False)]
            after_space += [text[at - 1 : at] == " " != text[at : at + 1] for at in text.edges]
        places, checks = map(edges_of, _measured(pieces))
        after = np.cumsum(counts + 1)  # each text's pieces
        before = after - counts - 1
        wanted = np.delete(
            places[1:] + np.repeat(ends[firsts] - places[before], counts + 1), after - 1
        )
        edges = np.searchsorted(ends, wanted)
        # A start lies in a token, or before those of spaces alone, unless they are of the prompt.
        is_inside = (ends.take(edges, mode="clip") != wanted) | np.array(after_space, bool)
        inside = np.searchsorted(ends, wanted, "right") - 1
        edges[::2] = np.where(is_inside, inside, edges)[::2]

        offsets = np.cumsum(counts) - counts
        differs = ends[lasts] - ends[firsts] != places[after] - places[before]
        bounds = np.column_stack([firsts, lasts]).ravel()
        sums = np.add.reduceat(np.append(sums, 0), bounds)[::2]
        differs |= (sums - checks[after] + checks[before]) % _ADLER > 0
        for at in np.flatnonzero(differs).tolist():
            text, own = marked[at][1], framed.ids[firsts[at] : lasts[at]]
            found = _by_encoding(own, text.edges, partial(start_ids, text))
            edges[offsets[at] :][: len(found)] = firsts[at] + np.array(found, np.int64)
        edges = edges.clip(np.repeat(firsts, counts), np.repeat(lasts, counts))
        is_open = np.array([own.is_open and bool(own.edges) for _, own in marked], bool)
        edges[(offsets + counts - 1)[is_open]] = stops[numbers][is_open]

        steps = np.zeros(len(framed.ids) + 1, np.int8)
        plain = np.setdiff1d(np.arange(len(texts)), numbers, assume_unique=True)
        np.add.at(steps, np.append(edges[::2], starts[plain]), 1)
        np.add.at(steps, np.append(edges[1::2], stops[plain]), -1)
        mask = np.cumsum(steps[:-1], dtype=np.int8) > 0
        mask[starts[numbers][framed.lengths[numbers] > 0]] = False  # nothing predicts it
        return Documents(mask.view(np.uint8), framed.lengths)


def _measured(pieces: list[bytes]) -> tuple[Any, Any]:
    """Apart from spaces: how many bytes each has, and their sum, which is half of an Adler-32."""
    spaces = np.fromiter(map(bytes.count, pieces, repeat(32)), np.int64, len(pieces))
    sums = np.fromiter(map(zlib.adler32, pieces, repeat(0)), np.int64, len(pieces)) & 0xFFFF
    return np.fromiter(map(len, pieces), np.int64, len(pieces)) - spaces, sums - 32 * spaces


def _by_encoding(
    ids: NDArray[Any], edges: list[int], start_ids: Callable[[int], list[int]]
) -> list[int]:
    found = []
    for number, edge in enumerate(edges):
        start = np.array(start_ids(edge), np.int64)
        size = min(len(start), len(ids))
        same = int(np.append(start[:size] != ids[:size], True).argmax())
        found.append(same + (number % 2 == 1 and same < len(start)))
    return found
