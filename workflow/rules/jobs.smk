# The two shapes of rule that the stages inherit. Each stage's rule takes the planned jobs whose
# names start with its own, and these two take none.
#
# A job's only declared output is an empty marker. It publishes its results and receipt itself, so
# Snakemake cannot delete finished work when another job of the same submission fails.


# Runs where Snakemake does: on a cluster, the login node.
rule local_job:
    input:
        job_inputs,
    output:
        "results/.shardmill/done/{job}.done",
    log:
        "logs/{job}.log",
    wildcard_constraints:
        job="local_job/.+",
    localrule: True
    conda:
        ENVIRONMENT
    threads: job_threads
    resources:
        mem_mb=job_memory,
        runtime=job_runtime,
    params:
        shardmill=shardmill_command,
        title=job_title,
    message:
        "{params.title}"
    shell:
        "{params.shardmill} job {wildcards.job:q} {threads}"


use rule local_job as cluster_job with:
    wildcard_constraints:
        job="cluster_job/.+",
    group:
        job_group
