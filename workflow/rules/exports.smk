# A Megatron .idx and .bin, and their tokenizer -> results/exports/<name>/*.jsonl.gz.

FREEZE_DECODER = Planned("freeze_decoder/{export}")


rule freeze_decoder:
    """An export's tokenizer -> a table of each token's text."""
    input:
        published=FREEZE_DECODER.user_files,
        records=FREEZE_DECODER.records,
    output:
        tables="results/.shardmill/exports/{export}/tables.msgpack",
        receipt=FREEZE_DECODER.receipt,
    log:
        FREEZE_DECODER.log,
    priority: FREEZE_DECODER.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **FREEZE_DECODER.resources,
    params:
        **FREEZE_DECODER.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


EXPORT = Planned("export/{export}/{steps}")


rule export:
    """The rows of some training steps -> their text and ids."""
    input:
        megatron=EXPORT.user_files,
        tokens=EXPORT.token_shards,
        records=EXPORT.records,
    output:
        lines="results/exports/{export}/{export}-{steps}.jsonl.gz",
        receipt=EXPORT.receipt,
    log:
        EXPORT.log,
    priority: EXPORT.priority
    group:
        EXPORT.group
    conda:
        ENVIRONMENT
    threads: EXPORT.threads
    resources:
        **EXPORT.resources,
    params:
        **EXPORT.params,
    message:
        "{params.title} -> {output.lines}"
    shell:
        "{params.job} {threads} 2> {log:q}"


EXPORT_ALL = Planned("export_all/{export}")


rule export_all:
    """A token file of this build, whose steps cannot be counted yet -> all of its files."""
    input:
        tokens=EXPORT_ALL.token_shards,
        records=EXPORT_ALL.records,
    output:
        receipt=EXPORT_ALL.receipt,
    log:
        EXPORT_ALL.log,
    priority: EXPORT_ALL.priority
    group:
        EXPORT_ALL.group
    conda:
        ENVIRONMENT
    threads: EXPORT_ALL.threads
    resources:
        **EXPORT_ALL.resources,
    params:
        **EXPORT_ALL.params,
    message:
        "{params.title} -> the files in {output.receipt}"
    shell:
        "{params.job} {threads} 2> {log:q}"


CLOSE_EXPORT = Planned("close_export/{export}")


rule close_export:
    """Check that the files hold every row, and remove those of other steps."""
    input:
        records=CLOSE_EXPORT.records,
    output:
        receipt=CLOSE_EXPORT.receipt,
    log:
        CLOSE_EXPORT.log,
    priority: CLOSE_EXPORT.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **CLOSE_EXPORT.resources,
    params:
        **CLOSE_EXPORT.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"
