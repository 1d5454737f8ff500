# The draft plan -> results/.shardmill/plan.db, from which every job reads its orders.
#
# A rule puts it there, so that a dry run, or a second build that finds the folder locked, cannot
# change the plan under running jobs.


rule plan:
    input:
        pending_work,
    output:
        PLAN,
    log:
        log_path("plan"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        draft=plan_draft,
    message:
        "Record the plan"
    shell:
        "(cp {params.draft:q} {output:q}.new && mv {output:q}.new {output:q}) 2>&1 | tee {log:q}"
