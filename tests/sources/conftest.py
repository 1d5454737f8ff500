import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def project(project):
    project.config["validation"] = {"fraction": 0}
    return project


@pytest.fixture
def built(project):
    """A function that gives a source's documents in the order of its shards."""

    def documents(source="web"):
        with closing(sqlite3.connect(project.results / ".shardmill/plan.db")) as plan:
            query = "SELECT id FROM jobs WHERE id LIKE ? ORDER BY rowid"
            jobs = plan.execute(query, [f"tokenize/{source}/%"]).fetchall()
        prefixes = [job.replace("tokenize/", "tokens/train/", 1) for (job,) in jobs]
        return [document for prefix in prefixes for document in project.documents(prefix)]

    return documents
