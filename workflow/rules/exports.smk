# A Megatron .idx and .bin, and their tokenizer -> results/exports/<name>/*.jsonl.gz.


use rule local_job as freeze_decoder with:
    wildcard_constraints:
        job="freeze_decoder/.+",
    localrule: True


use rule cluster_job as export with:
    wildcard_constraints:
        job="export/.+",


use rule local_job as close_export with:
    wildcard_constraints:
        job="close_export/.+",
    localrule: True
