# Every receipt -> results/report.html.
#
# The manifest's job writes the page, since it has all receipts at hand. That costs no job of its
# own, and puts the page where `snakemake --report` looks: among the outputs of a plain build.

from shardmill.report import PAGE

workflow.get_rule("manifest").set_output(report(PAGE, category="Data"))


rule report:
    input:
        PAGE,
    localrule: True
    message:
        "The report is {input}"
