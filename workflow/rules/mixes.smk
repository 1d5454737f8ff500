# Sources and their token shards -> results/mixes/ and results/mix-tokens/.


use rule cluster_job as count_rows with:
    wildcard_constraints:
        job="count_rows/.+",


use rule cluster_job as select_rows with:
    wildcard_constraints:
        job="select_rows/.+",


use rule cluster_job as scatter with:
    wildcard_constraints:
        job="scatter/.+",


use rule local_job as list_runs with:
    wildcard_constraints:
        job="list_runs/.+",
    localrule: True


use rule cluster_job as gather with:
    wildcard_constraints:
        job="gather/.+",


use rule local_job as close_mix with:
    wildcard_constraints:
        job="close_mix/.+",
    localrule: True
