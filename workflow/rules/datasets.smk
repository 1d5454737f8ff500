# Token shards -> results/datasets/<name>/<split>/.
#
# How many files a job writes follows from its tokens, so each declares the list of them, which is
# its receipt. Packed formats take pack and pack_tails, and joined formats cut_files and join.

PACK = Planned("pack/{dataset}/{source}/{shard}")


rule pack:
    """One shard's tokens, or several small ones' -> a part or chunks of whole blocks for each."""
    input:
        tokens=PACK.token_shards,
        records=PACK.records,
    output:
        receipt=PACK.receipt,
    log:
        PACK.log,
    priority: PACK.priority
    group:
        PACK.group
    conda:
        ENVIRONMENT
    threads: PACK.threads
    resources:
        **PACK.resources,
    params:
        **PACK.params,
    message:
        "{params.title} -> the files in {output.receipt}"
    shell:
        "{params.job} {threads} 2> {log:q}"


PACK_TAILS = Planned("pack_tails/{dataset}")


rule pack_tails:
    """What is left of each shard after its last whole block -> one more part."""
    input:
        records=PACK_TAILS.records,
    output:
        receipt=PACK_TAILS.receipt,
    log:
        PACK_TAILS.log,
    priority: PACK_TAILS.priority
    group:
        PACK_TAILS.group
    conda:
        ENVIRONMENT
    threads: PACK_TAILS.threads
    resources:
        **PACK_TAILS.resources,
    params:
        **PACK_TAILS.params,
    message:
        "{params.title} -> the files in {output.receipt}"
    shell:
        "{params.job} {threads} 2> {log:q}"


CUT_FILES = Planned("cut_files/{dataset}/{source}")


rule cut_files:
    """The lengths of the documents -> where each file starts."""
    input:
        records=CUT_FILES.records,
    output:
        receipt=CUT_FILES.receipt,
    log:
        CUT_FILES.log,
    priority: CUT_FILES.priority
    group:
        CUT_FILES.group
    conda:
        ENVIRONMENT
    threads: CUT_FILES.threads
    resources:
        **CUT_FILES.resources,
    params:
        **CUT_FILES.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


JOIN = Planned("join/{dataset}/{source}/{number}")


rule join:
    """Token shards, end to end -> some of the dataset's files."""
    input:
        records=JOIN.records,
    output:
        receipt=JOIN.receipt,
    log:
        JOIN.log,
    priority: JOIN.priority
    group:
        JOIN.group
    conda:
        ENVIRONMENT
    threads: JOIN.threads
    resources:
        **JOIN.resources,
    params:
        **JOIN.params,
    message:
        "{params.title} -> the files in {output.receipt}"
    shell:
        "{params.job} {threads} 2> {log:q}"


INDEX_DATASET = Planned("index_dataset/{dataset}")


rule index_dataset:
    """The lists of files -> the index that the format's loader opens, if the counts balance."""
    input:
        records=INDEX_DATASET.records,
    output:
        receipt=INDEX_DATASET.receipt,
    log:
        INDEX_DATASET.log,
    priority: INDEX_DATASET.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **INDEX_DATASET.resources,
    params:
        **INDEX_DATASET.params,
    message:
        "{params.title} -> results/datasets/{wildcards.dataset}"
    shell:
        "{params.job} {threads} 2> {log:q}"
