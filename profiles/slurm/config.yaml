# snakemake --profile profiles/slurm, or shardmill run --profile slurm. See docs/clusters.md.
__use_yte__: true
__definitions__:
  - from shardmill.cli.run import slurm_executor

executor: ?slurm_executor()
jobs: 200  # submissions at a time
cores: 8  # the most that one submission asks for
local-cores: 4  # on the login node
retries: 2  # each with twice the memory and time
keep-going: true
show-failed-logs: true
latency-wait: 60
slurm-requeue: true  # after a preemption or a node's failure
