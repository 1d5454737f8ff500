# Kept rows -> results/datasets/<name>/<split>/<source>/<shard>.jsonl.gz, or .parquet.
#
# Loaders fail on a file without rows, so none is written, and the receipt lists those that are.

WRITE_TEXT = Planned("write_text/{dataset}/{source}/{shard}")


rule write_text:
    """One shard's kept rows, or one part of a mix -> a file for each split that has rows."""
    input:
        records=WRITE_TEXT.records,
    output:
        receipt=WRITE_TEXT.receipt,
    log:
        WRITE_TEXT.log,
    priority: WRITE_TEXT.priority
    group:
        WRITE_TEXT.group
    conda:
        ENVIRONMENT
    threads: WRITE_TEXT.threads
    resources:
        **WRITE_TEXT.resources,
    params:
        **WRITE_TEXT.params,
    message:
        "{params.title} -> the files in {output.receipt}"
    shell:
        "{params.job} {threads} 2> {log:q}"


CLOSE_TEXT = Planned("close_text/{dataset}")


rule close_text:
    """The lists of files -> the card that `load_dataset` reads, if the counts balance."""
    input:
        records=CLOSE_TEXT.records,
    output:
        receipt=CLOSE_TEXT.receipt,
    log:
        CLOSE_TEXT.log,
    priority: CLOSE_TEXT.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **CLOSE_TEXT.resources,
    params:
        **CLOSE_TEXT.params,
    message:
        "{params.title} -> results/datasets/{wildcards.dataset}"
    shell:
        "{params.job} {threads} 2> {log:q}"
