# The table of contents is in workflow/, where the workflow catalog and snakedeploy look for it.


include: "workflow/Snakefile"
