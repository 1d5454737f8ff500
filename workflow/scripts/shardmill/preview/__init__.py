"""Look at the sources before a build: a document of each, and estimates from a sample."""
