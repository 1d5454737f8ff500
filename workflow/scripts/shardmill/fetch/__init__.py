"""Finding a source's files, on disk or on a server, and downloading them."""
