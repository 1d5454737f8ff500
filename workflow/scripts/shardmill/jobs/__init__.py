"""Jobs: how they are described, judged stale, run and recorded. Nothing here knows a stage."""
