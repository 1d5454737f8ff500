# Input shards and benchmarks -> the rows that `tokenize` drops, and results/dropped/.

INDEX_BENCHMARKS = Planned("index_benchmarks/all")


rule index_benchmarks:
    """The benchmarks' items -> a table of their telling word 5-grams."""
    input:
        benchmarks=INDEX_BENCHMARKS.user_files,
        records=INDEX_BENCHMARKS.records,
    output:
        table="results/.shardmill/curation/index.npy",
        receipt=INDEX_BENCHMARKS.receipt,
    log:
        INDEX_BENCHMARKS.log,
    priority: INDEX_BENCHMARKS.priority
    group:
        INDEX_BENCHMARKS.group
    conda:
        ENVIRONMENT
    threads: INDEX_BENCHMARKS.threads
    resources:
        **INDEX_BENCHMARKS.resources,
    params:
        **INDEX_BENCHMARKS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


SCAN = Planned("scan/{source}/{shard}")


rule scan:
    """One shard -> its rows that hold a benchmark item, and the hashes and sketches of the rest."""
    input:
        shard=SCAN.user_files,
        records=SCAN.records,
    output:
        scan=multiext(
            "results/.shardmill/curation/shards/{source}/{shard}",
            ".drops",
            ".hits",
            ".keys",
            ".sketches",
        ),
        receipt=SCAN.receipt,
    log:
        SCAN.log,
    priority: SCAN.priority
    group:
        SCAN.group
    conda:
        ENVIRONMENT
    threads: SCAN.threads
    resources:
        **SCAN.resources,
    params:
        **SCAN.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


LIST_SCANS = Planned("list_scans/all")


rule list_scans:
    """All scans -> one list, so that N shards and P partitions make N + P edges."""
    input:
        records=LIST_SCANS.records,
    output:
        files="results/.shardmill/curation/files.json",
        receipt=LIST_SCANS.receipt,
    log:
        LIST_SCANS.log,
    priority: LIST_SCANS.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **LIST_SCANS.resources,
    params:
        **LIST_SCANS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


MATCH_ROWS = Planned("match_rows/{partition}")


rule match_rows:
    """One partition of the hashes -> the checked matches between its rows."""
    input:
        records=MATCH_ROWS.records,
    output:
        matches="results/.shardmill/curation/matches/{partition}",
        receipt=MATCH_ROWS.receipt,
    log:
        MATCH_ROWS.log,
    priority: MATCH_ROWS.priority
    group:
        MATCH_ROWS.group
    conda:
        ENVIRONMENT
    threads: MATCH_ROWS.threads
    resources:
        **MATCH_ROWS.resources,
    params:
        **MATCH_ROWS.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


SETTLE_MATCHES = Planned("settle_matches/all")


rule settle_matches:
    """All matches -> each shard's copies, in files that the receipt lists."""
    input:
        records=SETTLE_MATCHES.records,
    output:
        receipt=SETTLE_MATCHES.receipt,
    log:
        SETTLE_MATCHES.log,
    priority: SETTLE_MATCHES.priority
    group:
        SETTLE_MATCHES.group
    conda:
        ENVIRONMENT
    threads: SETTLE_MATCHES.threads
    resources:
        **SETTLE_MATCHES.resources,
    params:
        **SETTLE_MATCHES.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


LIST_DROPPED = Planned("list_dropped/{source}/{shard}")


rule list_dropped:
    """One shard's verdicts -> its dropped rows, each with its reason and its match."""
    input:
        records=LIST_DROPPED.records,
    output:
        dropped="results/dropped/{source}/{shard}.parquet",
        receipt=LIST_DROPPED.receipt,
    log:
        LIST_DROPPED.log,
    priority: LIST_DROPPED.priority
    group:
        LIST_DROPPED.group
    conda:
        ENVIRONMENT
    threads: LIST_DROPPED.threads
    resources:
        **LIST_DROPPED.resources,
    params:
        **LIST_DROPPED.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"


CLOSE_CURATION = Planned("close_curation/all")


rule close_curation:
    """The matches and the benchmarks' hits -> their counts for the manifest."""
    input:
        records=CLOSE_CURATION.records,
    output:
        receipt=CLOSE_CURATION.receipt,
    log:
        CLOSE_CURATION.log,
    priority: CLOSE_CURATION.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **CLOSE_CURATION.resources,
    params:
        **CLOSE_CURATION.params,
    message:
        "{params.title}"
    shell:
        "{params.job} {threads} 2> {log:q}"
