"""Hashes of words and lines, and a table that finds the first of equal ones."""

from typing import Any

import numpy as np

from shardmill.compiled import helper, kernel

SEED = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@helper
def extended(key: Any, value: Any) -> Any:
    return (key ^ np.uint64(value)) * _ODD


def key_of(word: str) -> int:
    """What `extended` makes of its characters."""
    key = int(SEED)
    for character in word:
        key = (key ^ ord(character)) * int(_ODD) % 2**64
    return key


@helper
def find_firsts(keys: Any, firsts: Any, slots: Any) -> None:
    """For each key, the index of the first like it. `slots` has room for four times as many."""
    bits = 2
    while 1 << bits < 2 * len(keys):
        bits += 1
    for slot in range(1 << bits):
        slots[slot] = 0
    for index in range(len(keys)):
        key = keys[index]
        at = extended(key, key >> np.uint64(32)) >> np.uint64(64 - bits)
        while slots[at] and keys[np.uint32(slots[at] - 1)] != key:
            at = at + np.uint64(1) & np.uint64((1 << bits) - 1)
        if not slots[at]:
            slots[at] = index + 1
        firsts[index] = slots[at] - 1


@kernel
def repeats(keys: Any, edges: Any) -> Any:
    """Which keys have come before, between the same two edges."""
    most = np.diff(edges).max()
    firsts, slots = np.empty(most, np.uint32), np.empty(4 * most + 4, np.uint32)
    found = np.empty(len(keys), np.bool_)
    for number in range(len(edges) - 1):
        own = keys[edges[number] : edges[number + 1]]
        find_firsts(own, firsts, slots)
        for index in range(len(own)):
            found[edges[number] + index] = firsts[index] != index
    return found
