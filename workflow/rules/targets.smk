# Let a command line or another workflow ask for the results that only a receipt lists.

LISTED_FILES = (
    r"datasets/[^/]+/([^/]+/.+|README\.md|(train|val(-[^/]+)?)\.bin)",
    r"mixes/[^/]+/([^/]+/[^/]+\.parquet|README\.md|(train|val(-[^/]+)?)\.bin)",
    r"exports/[^/]+/[^/]+",
    r"tokenizer/(?!(tokenizer|shardmill)\.json)[^/]+",
    r"\.shardmill/curation/(items\.json|shards/.+\.(copies|members))",
    r"tokens/manifest\.json|(mix-)?tokens/.+\.mask",
    r"(bad-rows|\.shardmill/(downloads|origins|shuffle))/.+",
    r"\.shardmill/(rows/.+\.(fates|members|examples)|exports/[^/]+/tokenizer\.json)",
)
FOLDERS = (
    r"(datasets|mixes|mix-tokens)/[^/]+(/(train|val|test|val-(?![^/]+\.bin)[^/]+))?",
    r"(exports|tokens/train|tokens/val)/[^/]+",
    r"tokenizer|dropped(/[^/.]+)?",
)


rule result_file:
    input:
        makers_of_file,
    output:
        "results/{file}",
    log:
        "logs/result_file/{file}.log",
    wildcard_constraints:
        file="|".join(LISTED_FILES),
    localrule: True
    conda:
        ENVIRONMENT


rule result_folder:
    input:
        makers_of_folder,
    output:
        directory("results/{folder}"),
    log:
        "logs/result_folder/{folder}.log",
    wildcard_constraints:
        folder="|".join(FOLDERS),
    localrule: True
    conda:
        ENVIRONMENT


ruleorder: export > result_file
