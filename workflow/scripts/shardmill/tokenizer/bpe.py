"""The engine for a vocabulary with no splitting step.

Other engines take such a document for one long word, and so can cache nothing. But text can be cut
wherever no merge joins the two neighbours, without changing an id. Most of the pieces are words.

numba tests a signed index for being negative, so the hot loops count in uint64.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from shardmill.compiled import helper, kernel
from shardmill.formats.documents import Documents
from shardmill.tokenizer.engines import Engine
from shardmill.tokenizer.unsplit import ID_BITS, RANK_BITS, REFUSED, Unsplit

Array = NDArray[Any]

CACHE_SLOTS = 1 << 20  # of 64 bytes. A new piece takes the place of the one in its slot.
_KEY_BYTES, _CACHED_IDS = 32, 7  # a slot holds a shorter piece, its ids and their count
_BLOCK = 128  # pieces that are looked for at a time
_END = 0xFF  # of a text; UTF-8 never has this byte
_SPACE, _MARK, _MARK_BYTES = ord(" "), ord("▁"), tuple("▁".encode())
_OPENINGS = {"none": 0, "always": (_ALWAYS := 1), "first": (_FIRST := 2)}
_AS_TEXT = -2  # in place of the id of a special token that is not parsed
_NO_MERGE = 1 << 62
_SEAMS = 1 << 20
_SCRAMBLE = 0x2545F4914F6CDD1D  # an odd number whose products look random
_ONE = uint64(1)
# By a piece's length, what turns the bytes after it into _END.
_PADDING = np.triu(np.full((_KEY_BYTES, _KEY_BYTES), _END, np.uint8)).view(uint64)


class _Model(NamedTuple):
    characters: Array  # the id of each code point, or -1
    byte_ids: Array
    seams: Array  # by the hash of two ids of characters: whether a merge may join them
    ranks: Array  # a hash table from two ids to their merge's rank
    merged: Array  # by rank, the id that results


class _Added(NamedTuple):
    trie: Array  # a hash table from a node and a byte to the next node
    ids: Array  # by node, the token that ends there, or -1
    stops: Array  # by byte: whether it ends a text, or may begin a token


def unsplit_engine(unsplit: Unsplit, parse_special_tokens: bool) -> Engine:
    def normalize(text: str) -> str:
        opening = " " if text and unsplit.opening == "always" else ""
        return opening + text.replace("▁", " ")

    added = _added(
        {
            normalize(token) if unsplit.normalized else token: (
                _AS_TEXT if special and not parse_special_tokens else number
            )
            for token, number, special in unsplit.added
        }
    )
    opening = _OPENINGS["none" if unsplit.normalized else unsplit.opening]
    model, cuts = _model(unsplit), _cuts(unsplit)
    # numpy aligns to 16 bytes, and a slot should lie in one line of the CPU's cache.
    memory = np.zeros(8 * CACHE_SLOTS + 8, uint64)
    cache = memory[-memory.ctypes.data % 64 // 8 :][: 8 * CACHE_SLOTS].reshape(-1, 8)
    lock = threading.Lock()

    def encode(texts: list[str]) -> Documents:
        texts = list(map(normalize, texts)) if unsplit.normalized else texts
        parts = [b"", *map(str.encode, texts), bytes(_KEY_BYTES)]
        text = np.frombuffer(bytearray([_END]).join(parts), np.uint8)
        if len(text) >> 31:
            raise ValueError("more than 2 GiB of text at once")
        words = np.ndarray(len(text) - 7, uint64, text, strides=(1,))
        # A byte gives one id at most, and an opening "▁" after it. Unused pages cost nothing.
        ids, lengths = np.empty(2 * len(text), np.int32), np.empty(len(texts), np.int64)
        with lock:
            _encode(model, added, cuts, cache, opening, text, words, ids, lengths)
        ids = ids[: lengths.sum()]
        if ids.max(initial=0) == REFUSED:
            raise ValueError("the text has a character with no id, or an added token with options")
        return Documents(ids.view(np.uint32), lengths)

    return encode


def _columns(rows: bytes, count: int) -> Array:
    return np.frombuffer(rows, "<i4").reshape(-1, count).T.astype(np.int64, order="C")


def _model(unsplit: Unsplit) -> _Model:
    points, ids = _columns(unsplit.characters, 2)
    characters = np.full(0x110000, -1, np.int32)
    characters[points] = ids
    characters[_SPACE] = characters[_MARK]
    before, after = characters[_columns(unsplit.seams, 2)]
    seams = np.zeros(_SEAMS, bool)
    seams[_slot(before.astype(np.int64), after, _SEAMS)] = True
    left, right, merged = _columns(unsplit.merges, 3)
    byte_ids = np.array(unsplit.byte_ids, np.int32)
    return _Model(characters, byte_ids, seams, _hash_table(left, right), merged.astype(np.int32))


def _cuts(unsplit: Unsplit) -> Array:
    """By two bytes: 1 if text can be cut between them. A "▁" may be written as a space."""
    cuts = np.ones((256, 256), np.uint8)
    cuts[:, 0x80:0xC0] = 0  # inside a character
    for before, after in _columns(unsplit.seams, 2).T.tolist():
        for last in (_SPACE, _MARK_BYTES[-1]) if before == _MARK else chr(before).encode()[-1:]:
            for first in (_SPACE, _MARK_BYTES[0]) if after == _MARK else chr(after).encode()[:1]:
                cuts[last, first] = 0
    return cuts


def _added(tokens: dict[str, int]) -> _Added:
    edges: dict[tuple[int, int], int] = {(0, _END): 0}  # the root, which no text leads to
    ends = {}
    for token, number in tokens.items():
        node = 0
        for byte in token.encode():
            node = edges.setdefault((node, byte), len(edges))
        ends[node] = number
    nodes, bytes_ = np.array(list(edges), np.int64).T.copy()
    ids = np.array([ends.get(node, -1) for node in range(len(edges))], np.int32)
    return _Added(_hash_table(nodes, bytes_), ids, np.isin(np.arange(256), bytes_[nodes == 0]))


@helper
def _slot(left: Any, right: Any, slots: int) -> Any:
    # Unsigned, since the compiler takes it that a signed product never overflows.
    product = uint64(left << ID_BITS | right) * uint64(_SCRAMBLE)
    return np.int64(product >> uint64(32)) & (slots - 1)


@kernel
def _hash_table(left: Array, right: Array) -> Array:
    """From each pair to its position. Of two equal pairs the later counts, as in `tokenizers`."""
    slots = 16
    while slots < 2 * len(left):
        slots *= 2
    table = np.full(slots, -1, np.int64)
    for position in range(len(left)):
        pair = left[position] << ID_BITS | right[position]
        slot = _slot(left[position], right[position], slots)
        while table[slot] >= 0 and table[slot] >> RANK_BITS != pair:
            slot = (slot + 1) & (slots - 1)
        table[slot] = pair << RANK_BITS | position
    return table


@helper
def _look_up(table: Array, left: Any, right: Any) -> Any:
    slot = _slot(left, right, len(table))
    while table[uint64(slot)] >= 0:
        entry = table[uint64(slot)]
        if entry >> RANK_BITS == left << ID_BITS | right:
            return entry & ((1 << RANK_BITS) - 1)
        slot = (slot + 1) & (len(table) - 1)
    return -1


@kernel
def _encode(
    model: _Model,
    added: _Added,
    cuts: Array,
    cache: Array,
    opening: int,
    text: Array,
    words: Array,
    ids: Array,
    lengths: Array,
) -> None:
    """`text` has _END before and after each text. `words` is the 8 bytes from each place in it."""
    pieces, work = np.empty((len(ids), 2), np.int32), np.empty(1 << 16, np.int64)
    keys = np.empty((_BLOCK, 6), uint64)
    stop = count = len(ids[:0])  # a literal 0 would have numba compile each helper twice
    for number in range(len(lengths)):
        start, before = stop + 1, count
        total, stop = _cut(added, cuts, opening, text, start, pieces)
        if 4 * (stop - start + 1) > len(work):
            longest = 0
            for i in range(total):
                longest = max(longest, pieces[i, 1] - pieces[i, 0])
            work = np.empty(max(4 * longest, 1 << 16), np.int64)
        for first in range(0, total, _BLOCK):
            block = pieces[first : min(first + _BLOCK, total)]
            _make_keys(cache, words, block, keys)
            count = _add_pieces(model, cache, text, block, keys, ids, count, work)
        lengths[number] = count - before


@helper
def _cut(
    added: _Added, cuts: Array, opening: int, text: Array, start: int, pieces: Array
) -> tuple[Any, int]:
    """List the start and end of one text's pieces. An added token has its id for both.

    Returns their count, and where the text ends.
    """
    count, opens = uint64(0), opening == _ALWAYS or (opening == _FIRST and not _space(text, start))
    while True:
        stop, after, token = _next_added(added, text, start)
        if start < stop:
            if opens:
                start -= 1  # that byte has been dealt with
                text[start] = _SPACE
            pieces[count, 0] = start
            for place in range(start + 1, stop):  # with no branch for the CPU to guess
                pieces[count, 1] = pieces[count + _ONE, 0] = place
                count += cuts[text[uint64(place - 1)], text[uint64(place)]]
            pieces[count, 1] = stop
            count += _ONE
        if token < 0:
            return np.int64(count), stop
        pieces[count, 0] = pieces[count, 1] = token
        start, count, opens = after, count + _ONE, opening == _ALWAYS


@helper
def _space(text: Array, at: int) -> Any:
    return text[at] == _SPACE or (text[at], text[at + 1], text[at + 2]) == _MARK_BYTES


@helper
def _next_added(added: _Added, text: Array, start: int) -> tuple[int, int, int]:
    """The start, end and id of the leftmost and longest added token, or the text's end and -1."""
    while True:
        while not added.stops[text[uint64(start)]]:
            start += 1
        if text[start] == _END:
            return start, start, -1
        place, after, token = start + 1, start + 1, -1
        node = _look_up(added.trie, 0, text[start])
        while node > 0:
            if added.ids[node] != -1:
                after, token = place, added.ids[node]
            node, place = _look_up(added.trie, node, text[place]), place + 1
        if token >= 0:
            return start, after, token
        start = after  # `tokenizers` looks for nothing inside a special token that stays text


@helper
def _make_keys(cache: Array, words: Array, pieces: Array, keys: Array) -> None:
    """Each piece's padded bytes, and its slot."""
    for i in range(len(pieces)):
        size = uint64(min(pieces[i, 1] - pieces[i, 0], _KEY_BYTES - 1))
        start, mixed = pieces[i, 0] if size else 0, uint64(0)
        for j in range(4):
            keys[i, j] = words[uint64(start + 8 * j)] | _PADDING[size, j]
            mixed = (mixed ^ mixed >> uint64(29) ^ keys[i, j]) * uint64(_SCRAMBLE)
        keys[i, 4] = (mixed >> uint64(32)) * uint64(len(cache)) >> uint64(32)
    # Touching the slots in a tight loop lets the CPU wait for all of them at once.
    for i in range(len(pieces)):
        keys[i, 5] = cache[keys[i, 4], 0]


@helper
def _add_pieces(
    model: _Model,
    cache: Array,
    text: Array,
    pieces: Array,
    keys: Array,
    ids: Array,
    count: int,
    work: Array,
) -> int:
    """Put their ids after the first `count`, from the cache if it has them. Returns the count."""
    cached_ids = cache.view(np.int32)
    for i in range(len(pieces)):
        start, end, slot = pieces[i, 0], pieces[i, 1], keys[i, 4]
        differs = uint64(end - start >= _KEY_BYTES)
        for j in range(4):
            differs |= cache[slot, j] ^ keys[i, j]
        if not differs:
            for j in range(_CACHED_IDS + 1):  # a copy of fixed size is the quickest
                ids[uint64(count + j)] = cached_ids[slot, 8 + j]
            count += cached_ids[slot, 15]
        elif start == end:
            ids[count] = start
            count += 1
        else:
            before, count = count, _add_piece(model, text, start, end, ids, count, work)
            if end - start < _KEY_BYTES and count - before <= _CACHED_IDS:
                for j in range(4):
                    cache[slot, j] = keys[i, j]
                for j in range(_CACHED_IDS):
                    cached_ids[slot, 8 + j] = ids[before + j]
                cached_ids[slot, 15] = count - before
    return count


@helper
def _add_piece(
    model: _Model, text: Array, start: int, stop: int, ids: Array, count: int, work: Array
) -> int:
    """Whole characters show more places to cut than bytes do, as in Chinese."""
    run = count  # where the characters begin that are yet to be merged
    while start < stop:
        lead = text[start]
        size = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
        point = lead & (0x7F if size == 1 else 0x7F >> size)
        for place in range(start + 1, start + size):
            point = point << 6 | text[place] & 0x3F
        token = model.characters[point]
        if count > run and (token < 0 or not model.seams[_slot(ids[count - 1], token, _SEAMS)]):
            run = count = _merge(model, ids, run, count, work)
        if token >= 0:
            ids[count] = token
            count += 1
        else:
            for place in range(start, start + size):
                ids[count] = model.byte_ids[text[place]]
                run = count = count + 1
        start += size
    return _merge(model, ids, run, count, work)


@helper
def _merge(model: _Model, ids: Array, start: int, stop: int, work: Array) -> int:
    """Merge ids[start:stop] in place, by lowest rank and then leftmost. Returns the new stop.

    A tree of minima finds each merge in log n steps, so a run of any length is safe.
    """
    size, ranks = stop - start, model.ranks
    if size < 2:
        return stop
    # work[:2 * size] is the tree, whose leaves hold rank << 32 | place. Then come the links.
    before, after = 2 * size, 3 * size
    for i in range(size):
        work[before + i], work[after + i] = i - 1, i + 1
        rank = _look_up(ranks, ids[start + i], ids[start + i + 1]) if i + 1 < size else -1
        work[size + i] = _NO_MERGE if rank < 0 else rank << 32 | i
    for node in range(size - 1, 0, -1):
        work[node] = min(work[2 * node], work[2 * node + 1])

    while work[1] != _NO_MERGE:
        i = work[1] & 0xFFFFFFFF
        token = ids[start + i] = model.merged[work[1] >> 32]
        gone = work[after + i]
        left, right = work[before + i], work[after + gone]
        work[after + i] = right
        left_rank = _look_up(ranks, ids[start + left], token) if left >= 0 else -1
        rank = _look_up(ranks, token, ids[start + right]) if right < size else -1
        _set_leaf(work, size, gone, -1)
        _set_leaf(work, size, i, rank)
        if left >= 0:
            _set_leaf(work, size, left, left_rank)
        if right < size:
            work[before + right] = i

    i, stop = 0, start
    while i < size:
        ids[stop] = ids[start + i]
        i, stop = work[after + i], stop + 1
    return stop


@helper
def _set_leaf(tree: Array, size: int, place: int, rank: int) -> None:
    node, lowest = uint64(size + place), _NO_MERGE if rank < 0 else rank << 32 | place
    tree[node] = lowest
    while node > _ONE:
        lowest = min(lowest, tree[node ^ _ONE])
        node >>= _ONE
        tree[node] = lowest
