# Every receipt -> results/manifest.json, results/tokens/manifest.json and results/report.html.
#
# One job writes all three, since it has the receipts at hand. That also puts the page where
# `snakemake --report` looks: among the outputs of a plain build.

from shardmill.report import PAGE


rule manifest:
    input:
        lambda wildcards: inputs_of(find_job("manifest/all")),
    output:
        MANIFEST,
        done_path("manifest/all"),
        report(PAGE, category="Data"),
    log:
        "logs/manifest/all.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=lambda wildcards, attempt: memory_mb(find_job("manifest/all"), attempt),
        runtime=lambda wildcards, attempt: runtime_minutes(find_job("manifest/all"), attempt),
    params:
        shardmill=shardmill_command,
        title=lambda wildcards, input: title_of(find_job("manifest/all")),
    message:
        "{params.title}"
    shell:
        "{params.shardmill} job manifest/all {threads}"


rule report:
    input:
        PAGE,
    localrule: True
    message:
        "The report is {input}"
