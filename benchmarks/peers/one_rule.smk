# The least that a workflow with one job for each file can be.

(SHARDS,) = glob_wildcards(config["folder"] + "/{shard}.jsonl")


rule all:
    input:
        expand("out/{shard}.bin", shard=SHARDS),


rule copy:
    input:
        config["folder"] + "/{shard}.jsonl",
    output:
        "out/{shard}.bin",
    shell:
        "cp {input:q} {output:q}"
