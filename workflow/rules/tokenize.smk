# The tokenizer -> results/tokenizer/; each input shard -> results/tokens/{train,val}/.

FREEZE = Jobs("freeze", "tokenizer")
TOKENIZE = Jobs("tokenize")


rule freeze:
    input:
        FREEZE.inputs,
    output:
        FREEZE.receipt,
    log:
        FREEZE.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=FREEZE.command,
        title=FREEZE.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule tokenize:
    input:
        TOKENIZE.inputs,
    output:
        multiext("results/tokens/train/{key}", ".bin", ".idx"),
        multiext("results/tokens/val/{key}", ".bin", ".idx"),
        TOKENIZE.receipt,
    log:
        TOKENIZE.log,
    conda:
        ENVIRONMENT
    threads: TOKENIZE.threads
    resources:
        mem_mb=TOKENIZE.mem_mb,
        runtime=TOKENIZE.runtime,
    params:
        command=TOKENIZE.command,
        title=TOKENIZE.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
