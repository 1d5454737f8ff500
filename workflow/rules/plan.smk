# The draft plan -> results/.shardmill/plan.db, from which every job reads its orders.
#
# A rule puts it there, so that a dry run, or a second build that finds the folder locked, cannot
# change the plan under running jobs. It also marks the build as unfinished until the manifest's
# job has run, which removes what killed jobs have left.


rule plan:
    input:
        pending_work,
    output:
        PLANNED,
    log:
        "logs/plan.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=100,
        runtime=10,
    params:
        draft=plan_draft,
        folder=STATE,
        plan=PLAN,
        finished=done_path("manifest/all"),
    message:
        "Record the plan"
    shell:
        """
        (
            rm -f {params.finished:q}
            mkdir -p {params.folder:q}
            cp {params.draft:q} {params.plan:q}.new
            mv {params.plan:q}.new {params.plan:q}
            touch {output:q}
        ) 2>&1 | tee {log:q}
        """
