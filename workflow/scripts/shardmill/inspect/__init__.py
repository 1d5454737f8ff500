"""Looking at a build: the manifest, the report, preview, verify and locate."""
