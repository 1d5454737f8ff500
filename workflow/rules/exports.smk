# A Megatron .idx and .bin, and their tokenizer -> results/exports/<name>/*.jsonl.gz.

FREEZE_DECODER = Jobs("freeze_decoder")
EXPORT = Jobs("export")
CLOSE_EXPORT = Jobs("close_export")


rule freeze_decoder:
    input:
        FREEZE_DECODER.inputs,
    output:
        FREEZE_DECODER.receipt,
    log:
        FREEZE_DECODER.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=FREEZE_DECODER.command,
        title=FREEZE_DECODER.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule export:
    input:
        EXPORT.inputs,
    output:
        EXPORT.receipt,
    log:
        EXPORT.log,
    conda:
        ENVIRONMENT
    threads: EXPORT.threads
    resources:
        mem_mb=EXPORT.mem_mb,
        runtime=EXPORT.runtime,
    params:
        command=EXPORT.command,
        title=EXPORT.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule close_export:
    input:
        CLOSE_EXPORT.inputs,
    output:
        CLOSE_EXPORT.receipt,
    log:
        CLOSE_EXPORT.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=CLOSE_EXPORT.command,
        title=CLOSE_EXPORT.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
