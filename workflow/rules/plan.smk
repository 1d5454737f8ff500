# The draft plan -> results/.shardmill/plan.db, from which every job reads its orders.


rule plan:
    """As a rule, so that a dry run or a build that finds the folder locked changes nothing."""
    input:
        pending_work,
    output:
        "results/.shardmill/plan.db",
    log:
        "logs/plan.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=100,
        runtime=10,
    params:
        job=put_plan_in_force,
    message:
        "Record the plan"
    shell:
        "{params.job} 2>&1 | tee {log:q}"
