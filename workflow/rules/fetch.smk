# Remote files -> results/.shardmill/downloads/. These rules run where Snakemake does, so compute
# nodes need no network.


rule fetch:
    """All that needs a network: the sources' files and the tokenizers."""
    input:
        network_jobs,
    localrule: True


DOWNLOAD = Planned("download/{source}/{file}")


rule download:
    """One remote file -> a copy. Only its receipt is declared, so that the copy may be deleted."""
    input:
        records=DOWNLOAD.records,
    output:
        receipt=DOWNLOAD.receipt,
    log:
        DOWNLOAD.log,
    priority: DOWNLOAD.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **DOWNLOAD.resources,
    params:
        **DOWNLOAD.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


PIN = Planned("pin/commits")


rule pin:
    """The Hub commits that the sources were listed at -> a record for the manifest."""
    input:
        records=PIN.records,
    output:
        receipt=PIN.receipt,
    log:
        PIN.log,
    priority: PIN.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **PIN.resources,
    params:
        **PIN.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"
