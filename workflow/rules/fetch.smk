# Remote files -> results/.shardmill/downloads/. These rules run where Snakemake does, so compute
# nodes need no network.


# All that needs a network: the sources' files and the tokenizers.
rule fetch:
    input:
        network_jobs,
    localrule: True


use rule local_job as download with:
    wildcard_constraints:
        job="download/.+",
    localrule: True


use rule local_job as pin with:
    wildcard_constraints:
        job="pin/.+",
    localrule: True
