# The tokenizer -> results/tokenizer/; each input shard -> results/tokens/{train,val}/.


use rule local_job as freeze with:
    wildcard_constraints:
        job="freeze/.+",
    localrule: True


use rule cluster_job as tokenize with:
    wildcard_constraints:
        job="tokenize/.+",


# Lets a command line or another workflow ask for one token file by name.
rule token_file:
    input:
        token_file_maker,
    output:
        "results/tokens/{split,train|val}/{key}.{extension,bin|idx}",
    log:
        "logs/token_file/{split}/{key}.{extension}.log",
    conda:
        ENVIRONMENT
