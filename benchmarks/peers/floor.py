"""The bare library calls of a tokenizing job: decompress, parse, encode, narrow, write.

floor.py FAST_DEFINITION DTYPE FILE
"""

import io
import os
import sys

os.environ |= {"FASTOKENS_BPE_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import msgspec
import numpy as np
from fastokens import Tokenizer
from isal import igzip


class Row(msgspec.Struct, gc=False):
    text: str


class Definition(msgspec.Struct):
    tokenizer: msgspec.Raw


with open(sys.argv[1], "rb") as file:
    definition = msgspec.json.decode(file.read(), type=Definition).tokenizer
tokenizer = Tokenizer.from_json_str(bytes(definition).decode())
parse = msgspec.json.Decoder(Row).decode
with igzip.open(sys.argv[3]) as lines, open("floor.bin", "wb") as output:
    while block := lines.read(1 << 19) + lines.readline():
        ids, _ = tokenizer.encode_batch_flat([parse(line).text for line in io.BytesIO(block)])
        output.write(np.frombuffer(ids, np.uint32).astype(sys.argv[2]).data)
os._exit(0)
