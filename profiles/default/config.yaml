# Snakemake applies this profile to every run, also beside --profile.
rerun-triggers: [mtime]  # receipts decide what is stale
rerun-incomplete: true
max-checksum-file-size: 0  # receipts hold the hashes
quiet: [reason]  # each job's title gives the reason; Snakemake's lists thousands of files
scheduler: greedy
scheduler-subsample: 100  # without it, each scheduling round looks at every ready job
