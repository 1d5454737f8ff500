# Remote files -> results/.shardmill/downloads/. These rules run where Snakemake does, so compute
# nodes need no network.

from shardmill.sources.fetch import network_receipts

DOWNLOAD = Jobs("download")
PIN = Jobs("pin", "commits")


# All that needs a network: the sources' files and the tokenizers.
rule fetch:
    input:
        lambda wildcards: network_receipts(find_job("manifest/all"), find_job),
    localrule: True


rule download:
    input:
        DOWNLOAD.inputs,
    output:
        DOWNLOAD.receipt,
    log:
        DOWNLOAD.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=DOWNLOAD.command,
        title=DOWNLOAD.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule pin:
    input:
        PIN.inputs,
    output:
        PIN.receipt,
    log:
        PIN.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=PIN.command,
        title=PIN.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
