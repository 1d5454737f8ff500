# Token shards -> results/datasets/<name>/<split>/.
#
# Packed formats: pack (each shard's whole blocks) and pack_tails (the blocks that the rest makes).
# Joined formats: cut_files (where each file starts), then join. Both end in index_dataset.


use rule cluster_job as pack with:
    wildcard_constraints:
        job="pack/.+",


use rule cluster_job as pack_tails with:
    wildcard_constraints:
        job="pack_tails/.+",


use rule cluster_job as cut_files with:
    wildcard_constraints:
        job="cut_files/.+",


use rule cluster_job as join with:
    wildcard_constraints:
        job="join/.+",


use rule local_job as index_dataset with:
    wildcard_constraints:
        job="index_dataset/.+",
    localrule: True
