"""datatrove's first three MinHash stages, with its defaults. The fourth would write the text again.

datatrove_minhash.py WORKERS FOLDER FILES
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.minhash import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupSignature,
)
from datatrove.pipeline.readers import JsonlReader

if __name__ == "__main__":
    stages = [
        ([JsonlReader(sys.argv[2]), MinhashDedupSignature("signatures")], int(sys.argv[3])),
        ([MinhashDedupBuckets("signatures", "buckets")], MinhashConfig().num_buckets),
        ([MinhashDedupCluster("buckets", "removed")], 1),
    ]
    for pipeline, tasks in stages:
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=int(sys.argv[1])).run()
