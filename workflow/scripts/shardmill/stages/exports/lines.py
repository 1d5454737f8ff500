"""An export's lines: six keys, spaced as Python's `json.dumps` spaces them."""

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.stages.exports.decoder import Tables, to_json, without_spaces
from shardmill.stages.exports.spec import Export, tables_path, tokenizer_path


class LineFormatter:
    """Threads may share one."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._tables = Tables.load(tables_path(export.name))
        self._tokenizer = None
        if self._tables.broken_rows == "tokenizers":
            from shardmill.tokenizer.library import Tokenizer

            self._tokenizer = Tokenizer.from_file(tokenizer_path(export.name))
        name = to_json(export.dataset_name)
        self._fixed = f', "dataset_idx": 0, "dataset_name": {name}, "doc_ids": [0]'.encode()

    def lines(self, first_row: int, rows: Documents) -> list[bytes]:
        self._require_known(first_row, rows)
        texts = self._tables.decode(rows, self._tokenizer)
        if self._export.clean_up_spaces:
            texts = list(map(without_spaces, texts))
        fields = zip(texts, self._tables.numbers.join_rows(rows), strict=True)
        return [
            b'{"iteration": %d%b, "text": "%b", "token_ids": [%b]}\n'
            % (row // self._export.batch_size, self._fixed, text, ids)
            for row, (text, ids) in enumerate(fields, first_row)
        ]

    def _require_known(self, first_row: int, rows: Documents) -> None:
        position = self._tables.first_unknown(rows.ids)
        if position is None:
            return
        export, token_id = self._export, int(rows.ids[position])
        row = first_row + int(np.searchsorted(np.cumsum(rows.lengths), position, "right"))
        cause = (
            "The ids were probably made by another tokenizer, or by this one with added tokens: "
            f"check exports.{export.name}.tokenizer."
            if 0 <= token_id < 1 << 22
            else "No tokenizer has such an id: the file may hold labels or padding, or be damaged."
        )
        raise ShardmillError(
            f"{export.megatron}: row {row} (step {row // export.batch_size}) holds the id "
            f"{token_id}, which is not in the vocabulary of {self._tables.tokenizer} (highest id "
            f"{len(self._tables.known) - 1}). {cause}"
        )
