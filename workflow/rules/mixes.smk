# Sources and their token shards -> results/mixes/ and results/mix-tokens/.

COUNT_ROWS = Jobs("count_rows")
SELECT_ROWS = Jobs("select_rows")
SCATTER = Jobs("scatter")
LIST_RUNS = Jobs("list_runs")
GATHER = Jobs("gather")
CLOSE_MIX = Jobs("close_mix")


rule count_rows:
    input:
        COUNT_ROWS.inputs,
    output:
        COUNT_ROWS.receipt,
    log:
        COUNT_ROWS.log,
    conda:
        ENVIRONMENT
    threads: COUNT_ROWS.threads
    resources:
        mem_mb=COUNT_ROWS.mem_mb,
        runtime=COUNT_ROWS.runtime,
    params:
        command=COUNT_ROWS.command,
        title=COUNT_ROWS.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule select_rows:
    input:
        SELECT_ROWS.inputs,
    output:
        SELECT_ROWS.receipt,
    log:
        SELECT_ROWS.log,
    conda:
        ENVIRONMENT
    threads: SELECT_ROWS.threads
    resources:
        mem_mb=SELECT_ROWS.mem_mb,
        runtime=SELECT_ROWS.runtime,
    params:
        command=SELECT_ROWS.command,
        title=SELECT_ROWS.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule scatter:
    input:
        SCATTER.inputs,
    output:
        SCATTER.receipt,
    log:
        SCATTER.log,
    conda:
        ENVIRONMENT
    threads: SCATTER.threads
    resources:
        mem_mb=SCATTER.mem_mb,
        runtime=SCATTER.runtime,
    params:
        command=SCATTER.command,
        title=SCATTER.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule list_runs:
    input:
        LIST_RUNS.inputs,
    output:
        LIST_RUNS.receipt,
    log:
        LIST_RUNS.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=LIST_RUNS.command,
        title=LIST_RUNS.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule gather:
    input:
        GATHER.inputs,
    output:
        GATHER.receipt,
    log:
        GATHER.log,
    conda:
        ENVIRONMENT
    threads: GATHER.threads
    resources:
        mem_mb=GATHER.mem_mb,
        runtime=GATHER.runtime,
    params:
        command=GATHER.command,
        title=GATHER.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"


rule close_mix:
    input:
        CLOSE_MIX.inputs,
    output:
        CLOSE_MIX.receipt,
    log:
        CLOSE_MIX.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=CLOSE_MIX.command,
        title=CLOSE_MIX.title,
    message:
        "{params.title}"
    shell:
        "{params.command} {threads}"
