# Token shards -> results/datasets/<name>/<split>/.
#
# Packed formats: pack (each shard's whole blocks) and pack_tails (the blocks that the rest makes).
# Joined formats: cut_files (where each file starts), then join. Both end in index_dataset.

PACK = Jobs("pack")
PACK_TAILS = Jobs("pack_tails")
CUT_FILES = Jobs("cut_files")
JOIN = Jobs("join")
INDEX_DATASET = Jobs("index_dataset")


rule pack:
    input:
        PACK.inputs,
    output:
        PACK.receipt,
    log:
        PACK.log,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PACK.mem_mb,
        runtime=PACK.runtime,
    params:
        command=PACK.command,
        title=PACK.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule pack_tails:
    input:
        PACK_TAILS.inputs,
    output:
        PACK_TAILS.receipt,
    log:
        PACK_TAILS.log,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PACK_TAILS.mem_mb,
        runtime=PACK_TAILS.runtime,
    params:
        command=PACK_TAILS.command,
        title=PACK_TAILS.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule cut_files:
    input:
        CUT_FILES.inputs,
    output:
        CUT_FILES.receipt,
    log:
        CUT_FILES.log,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=CUT_FILES.mem_mb,
        runtime=CUT_FILES.runtime,
    params:
        command=CUT_FILES.command,
        title=CUT_FILES.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule join:
    input:
        JOIN.inputs,
    output:
        JOIN.receipt,
    log:
        JOIN.log,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=JOIN.mem_mb,
        runtime=JOIN.runtime,
    params:
        command=JOIN.command,
        title=JOIN.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule index_dataset:
    input:
        INDEX_DATASET.inputs,
    output:
        INDEX_DATASET.receipt,
    log:
        INDEX_DATASET.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=INDEX_DATASET.command,
        title=INDEX_DATASET.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
