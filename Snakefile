# The table of contents is in workflow/, where the workflow catalog and snakedeploy look for it.
# A plain `include:` would lose its default target.
workflow.include("workflow/Snakefile", overwrite_default_target=True)
