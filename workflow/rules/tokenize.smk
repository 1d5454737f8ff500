# The tokenizer -> results/tokenizer/; each input shard -> results/tokens/{train,val}/.

FREEZE = Planned("freeze/tokenizer")


rule freeze:
    """A tokenizer's published files -> a copy that no later change reaches."""
    input:
        published=FREEZE.user_files,
        records=FREEZE.records,
    output:
        tokenizer="results/tokenizer/tokenizer.json",
        facts="results/tokenizer/shardmill.json",
        receipt=FREEZE.receipt,
    log:
        FREEZE.log,
    priority: FREEZE.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **FREEZE.resources,
    params:
        **FREEZE.params,
    message:
        "{params.title} -> {output.tokenizer}"
    shell:
        "{params.job} {threads} 2> {log:q}"


TOKENIZE = Planned("tokenize/{source}/{shard}")


rule tokenize:
    """One shard's kept rows -> its train and validation tokens."""
    input:
        shard=TOKENIZE.user_files,
        tokenizer=TOKENIZE.tokenizer,
        records=TOKENIZE.records,
    output:
        train=multiext("results/tokens/train/{source}/{shard}", ".bin", ".idx"),
        val=multiext("results/tokens/val/{source}/{shard}", ".bin", ".idx"),
        receipt=TOKENIZE.receipt,
    log:
        TOKENIZE.log,
    priority: TOKENIZE.priority
    group:
        TOKENIZE.group
    conda:
        ENVIRONMENT
    threads: TOKENIZE.threads
    resources:
        **TOKENIZE.resources,
    params:
        **TOKENIZE.params,
    message:
        "{params.title} -> {output.train} {output.val}"
    shell:
        "{params.job} {threads} 2> {log:q}"


COUNT_ROWS = Planned("count_rows/{source}/{shard}")


rule count_rows:
    """One shard of a source that is not tokenized -> the verdict on each of its rows."""
    input:
        shard=COUNT_ROWS.user_files,
        records=COUNT_ROWS.records,
    output:
        verdicts="results/.shardmill/rows/{source}/{shard}.fates.counted",
        receipt=COUNT_ROWS.receipt,
    log:
        COUNT_ROWS.log,
    priority: COUNT_ROWS.priority
    group:
        COUNT_ROWS.group
    conda:
        ENVIRONMENT
    threads: COUNT_ROWS.threads
    resources:
        **COUNT_ROWS.resources,
    params:
        **COUNT_ROWS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"
