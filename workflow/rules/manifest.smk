# Every receipt -> results/manifest.json and results/tokens/manifest.json.


rule manifest:
    input:
        lambda wildcards: inputs_of(find_job("manifest/all")),
    output:
        MANIFEST,
        done_path("manifest/all"),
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
