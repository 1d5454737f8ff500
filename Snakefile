from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"


rule all:
    default_target: True
    input:
        MANIFEST,


include: "workflow/rules/plan.smk"
include: "workflow/rules/jobs.smk"
include: "workflow/rules/fetch.smk"
include: "workflow/rules/tokenize.smk"
include: "workflow/rules/mixes.smk"
include: "workflow/rules/datasets.smk"
include: "workflow/rules/exports.smk"
include: "workflow/rules/manifest.smk"
