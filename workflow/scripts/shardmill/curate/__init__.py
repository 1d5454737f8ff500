"""Finding copies and benchmark items in text. It knows nothing of jobs or the config."""
