# Sources and their token shards -> results/mixes/ and results/mix-tokens/.
#
# The first three rules write scratch files, which go when the mix is complete. Their receipts list
# them, and stay.

SELECT_ROWS = Planned("select_rows/{mix}")


rule select_rows:
    """The verdicts on the sources' rows -> the rows that the mix takes, and their positions."""
    input:
        records=SELECT_ROWS.records,
    output:
        receipt=SELECT_ROWS.receipt,
    log:
        SELECT_ROWS.log,
    priority: SELECT_ROWS.priority
    group:
        SELECT_ROWS.group
    conda:
        ENVIRONMENT
    threads: SELECT_ROWS.threads
    resources:
        **SELECT_ROWS.resources,
    params:
        **SELECT_ROWS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


SCATTER = Planned("scatter/{mix}/{number}")


rule scatter:
    """Some shards' selected rows -> runs in the order of their positions."""
    input:
        tokens=SCATTER.token_shards,
        tokenizer=SCATTER.tokenizer,
        records=SCATTER.records,
    output:
        receipt=SCATTER.receipt,
    log:
        SCATTER.log,
    priority: SCATTER.priority
    group:
        SCATTER.group
    conda:
        ENVIRONMENT
    threads: SCATTER.threads
    resources:
        **SCATTER.resources,
    params:
        **SCATTER.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


LIST_RUNS = Planned("list_runs/{mix}")


rule list_runs:
    """All runs -> one list, so that N shards and P parts make N + P edges."""
    input:
        records=LIST_RUNS.records,
    output:
        receipt=LIST_RUNS.receipt,
    log:
        LIST_RUNS.log,
    priority: LIST_RUNS.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **LIST_RUNS.resources,
    params:
        **LIST_RUNS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


GATHER = Planned("gather/{mix}/{split}/{part}")


rule gather:
    """The runs -> one part's tokens, and its parquet if the mix has text and the part has rows."""
    input:
        records=GATHER.records,
    output:
        tokens=multiext("results/mix-tokens/{mix}/{split}/{part}", ".bin", ".idx"),
        receipt=GATHER.receipt,
    log:
        GATHER.log,
    priority: GATHER.priority
    group:
        GATHER.group
    conda:
        ENVIRONMENT
    threads: GATHER.threads
    resources:
        **GATHER.resources,
    params:
        **GATHER.params,
    message:
        "{params.title} -> {output.tokens}"
    shell:
        "{params.job} {threads} 2> {log:q}"


CLOSE_MIX = Planned("close_mix/{mix}")


rule close_mix:
    """The parts' counts -> the mix's dataset card, if they balance."""
    input:
        records=CLOSE_MIX.records,
    output:
        receipt=CLOSE_MIX.receipt,
    log:
        CLOSE_MIX.log,
    priority: CLOSE_MIX.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **CLOSE_MIX.resources,
    params:
        **CLOSE_MIX.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"
