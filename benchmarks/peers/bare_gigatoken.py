"""gigatoken and one write: no EOS, split, index, hash or resumption, and everything in memory.

bare_gigatoken.py TOKENIZER WORKERS FILE...
"""

import os
import sys

os.environ["RAYON_NUM_THREADS"] = sys.argv[2]

import awkward
import gigatoken
import numpy as np

tokenizer = gigatoken.Tokenizer(sys.argv[1])
documents = tokenizer.encode_files(gigatoken.JsonlFileSource(sys.argv[3:]))
dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.int32
awkward.to_numpy(awkward.flatten(documents)).astype(dtype).tofile("tokens.bin")
