# Every receipt -> results/manifest.json, results/tokens/manifest.json and results/report.html.

MANIFEST = Planned("manifest/all")


rule manifest:
    """One job writes the page too, so `snakemake --report` finds it after a plain build."""
    input:
        records=MANIFEST.records,
    output:
        manifest="results/manifest.json",
        page=report("results/report.html", category="Data"),
        receipt=MANIFEST.receipt,
    log:
        MANIFEST.log,
    priority: MANIFEST.priority
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **MANIFEST.resources,
    params:
        **MANIFEST.params,
    message:
        "{params.title} -> {output.manifest}"
    shell:
        "{params.job} {threads} 2> {log:q}"


rule report:
    input:
        "results/report.html",
    localrule: True
    message:
        "The report is {input}"
