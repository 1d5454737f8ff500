# Every receipt -> results/manifest.json and results/tokens/manifest.json.

LAST = Jobs("manifest", "all")


rule manifest:
    input:
        LAST.inputs,
    output:
        MANIFEST,
        LAST.receipt,
    log:
        LAST.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=LAST.command,
        title=LAST.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
