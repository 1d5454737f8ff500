"""datatrove's DocumentTokenizer, with its shuffle off.

datatrove_pipeline.py TOKENIZER EOS_TOKEN WORKERS FOLDER TASKS
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    tokenizer, eos, workers, folder, tasks = sys.argv[1:]
    pipeline = [
        JsonlReader(folder, glob_pattern="**/*.jsonl.gz"),
        DocumentTokenizer("tokens", tokenizer, eos_token=eos, shuffle_documents=False),
    ]
    LocalPipelineExecutor(pipeline, int(tasks), int(workers), logging_dir="logs").run()
