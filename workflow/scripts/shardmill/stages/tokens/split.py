"""Which rows are held out for validation."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardmill.corpus.read import Batch
from shardmill.stages.tokens.spec import DROPPED, TRAIN, VAL, Validation


def row_fates(batch: Batch, validation: Validation) -> NDArray[np.uint8]:
    """TRAIN, VAL or DROPPED for each row of the batch."""
    count = len(batch.texts)
    fates = np.full(count, TRAIN, np.uint8)
    if validation.every:
        fates[(-batch.first_row - 1) % validation.every :: validation.every] = VAL
    elif validation.fraction:
        hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, batch.texts)), np.uint64, count)
        fates[hashes < np.uint64(int(validation.fraction * 2**64))] = VAL
    if not all(batch.texts):
        fates[~np.fromiter(map(bool, batch.texts), bool, count)] = DROPPED
    return fates
