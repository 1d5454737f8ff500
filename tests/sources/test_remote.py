"""http:// and s3:// files, through the real clients."""

import hashlib
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from werkzeug import Response

from corpus import expected_ids, jsonl, jsonl_gz, texts
from servers import Server, Website
from shardmill.errors import ShardmillError
from shardmill.network import with_retries
from shardmill.urls import redact

NAMES = ["books/a b", "books/é", "cc/0", "cc/1", "cc/deep/2"]
FILES = {f"v1/{name}.json.gz": jsonl_gz(texts(200, name)) for name in NAMES}
DOCUMENTS = [document for name in NAMES for document in expected_ids(texts(200, name))]
SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    clock = SimpleNamespace(sleep=(seconds := []).append)
    monkeypatch.setattr("shardmill.network.time", clock)
    return seconds


@pytest.fixture
def site():
    server = Server(Website())
    server.app.files |= FILES
    yield server
    server.stop()


@pytest.fixture
def s3(s3_server):
    client = s3_server.client
    client.create_bucket(Bucket="mill")
    s3_server.put = lambda key, content: client.put_object(Bucket="mill", Key=key, Body=content)
    for key, content in FILES.items():
        s3_server.put(key, content)
    return s3_server


def use(project, files, **settings):
    project.config["sources"] = {"web": {"files": files, **settings}}
    return project


def holding_the_secret(project):
    files = (path for path in project.folder.rglob("*") if path.is_file())
    return [path.name for path in files if SECRET.encode() in path.read_bytes()]


def test_http_patterns_through_faults(project, site, built, waits):
    for place in ("GET /v1/cc/$", "GET /v1/cc/1"):
        site.faults += [(place, fault) for fault in (429, 500, "drop")]
    use(project, site.url + "/v1/{subset}/**/*.json.gz").build()
    assert waits == [7, 2, 4] * 2  # as the server asks, and then ever longer
    assert built() == DOCUMENTS
    content = FILES["v1/cc/1.json.gz"]
    assert project.manifest["sources"]["web"]["inputs"][f"{site.url}/v1/cc/1.json.gz"] == {
        "bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    assert (project.results / "tokens/train/web/books/a%20b.bin").exists()
    site.requests.clear()
    assert project.build() == [] == site.requests


def test_s3_in_pages_and_through_faults(project, s3, built):
    for place in ("continuation-token", "GET /mill/v1/cc/1"):
        s3.faults += [(place, fault) for fault in (429, 500, "drop")]
    use(project, "s3://mill/v1/{subset}/**/*.json.gz").build()
    assert not s3.faults
    assert built() == DOCUMENTS
    assert not holding_the_secret(project)

    shutil.rmtree(project.results / "tokens/train/web/cc")
    shutil.rmtree(project.results / ".shardmill/downloads")
    s3.put("v1/cc/0.json.gz", jsonl_gz(["other"]))
    with pytest.raises(
        ShardmillError, match="has changed since it was listed.*clean --listings web"
    ):
        project.build()
    shutil.rmtree(project.results / ".shardmill/listings")
    assert len(project.build()) == 3 + 3 + 1
    assert project.documents("tokens/train/web/cc/0") == expected_ids(["other"])


def test_a_redirect_keeps_the_spelling_that_its_signature_covers(project, site, built):
    query = "name=a%2Fb%3B%7E%2A&sig=1"
    site.app.allows = lambda request: request.query_string == query.encode()
    site.app.files["a b.jsonl"] = jsonl(texts(5))

    def redirect(environ, start):  # a careless one, which leaves the space as it is
        start("302 Found", [("Location", f"{site.url}/a b.jsonl?{query}")])
        return []

    front = Server(redirect)
    try:
        use(project, f"{front.url}/x.jsonl").build()
    finally:
        front.stop()
    assert built() == expected_ids(texts(5))


def test_a_rate_limit_is_waited_out(project, site, waits):
    for limit in ('"api";r=0;t=280', '"api";r=3;t=280', '"api";r=0;t=9999'):
        site.faults += [("GET /v1/cc/0", Response(status=429, headers={"RateLimit": limit}))]
    use(project, f"{site.url}/v1/cc/0.json.gz").build()
    assert waits == [281, 60, 600]


def test_a_caller_may_give_its_own_waits(waits):
    def unreachable():
        raise ConnectionError("no route")

    with pytest.raises(ShardmillError, match="no route"):
        with_retries("https://host/x", unreachable, waits=(3, 5))
    assert waits == [3, 5]


EXPIRED = (
    "<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message>"
    f"<Token-0>{SECRET}</Token-0></Error>"
)


@pytest.mark.parametrize("place", [" /v1/cc/\\?", " /v1/cc/0", "GET /v1/cc/0"])
@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (EXPIRED, ": ExpiredToken: The provided token has expired"),
        (f"Pay first,\x1b\n a/{SECRET} a%2F{SECRET} or pass.", ": Pay first, *** *** or ***"),
        ("bWU6cGFzcw== and ASIA0123456789ABCDEF are spent", ": *** and *** are spent"),
        ("<html><body>An error page</body></html>", ""),
    ],
)
def test_a_refusal_is_quoted_without_credentials(project, site, waits, place, body, shown):
    site.faults += [(place, Response(body, 400))] * 2
    with pytest.raises(ShardmillError) as raised:
        use(project, site.url.replace("://", "://me:pass@") + f"/v1/cc/0*?sig=a%2F{SECRET}").build()
    assert str(raised.value).rstrip().endswith(f"HTTP 400{shown}.") and not waits


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("*.gz", "HTTP 400: ExpiredToken: The provided token has expired.$"),
        ("0.json.gz", "HTTP 400.* credentials have not expired"),
    ],
)
def test_an_expired_s3_token_is_named(project, s3, path, message):
    s3.faults += [("", Response(EXPIRED, 400))] * 9
    with pytest.raises(ShardmillError, match=message):
        use(project, f"s3://mill/v1/cc/{path}").build()


def test_a_mix_downloads_only_its_subsets(project, site):
    use(project, site.url + "/v1/{subset}/*.json.gz", tokenize=False)
    project.config["mixes"] = {"m": {"slices": {"web": {"train": {"cc": 1}}}}}
    assert [job for job in project.build() if "download" in job] == [
        f"download/web/cc/{n}" for n in "01"
    ]
    rows = pq.read_table(project.results / "mixes/m/train")["text"].to_pylist()
    assert sorted(rows) == sorted(texts(200, "cc/0") + texts(200, "cc/1"))


def test_a_download_that_is_always_cut_leaves_nothing(project, site):
    site.app.files["x.jsonl"] = jsonl(["same"] * 100)  # half of it would be a valid file
    site.faults += [("GET /x.jsonl", "drop")] * 7
    with pytest.raises(ShardmillError, match="x.jsonl: .*Run again"):
        use(project, f"{site.url}/x.jsonl").build()
    assert not list((project.results / ".shardmill/downloads/web").iterdir())
    project.build()
    assert project.manifest["sources"]["web"]["documents"] == 100


def test_a_server_that_gives_no_length(project, site):
    site.app = lambda environ, start: Response(iter([jsonl(["a"] * 100)]))(environ, start)
    site.faults += [("GET /x.jsonl", "drop")] * 2  # one for the listing
    use(project, f"{site.url}/x.jsonl").build()  # in chunks, whose end is marked
    assert (site.faults, project.manifest["sources"]["web"]["documents"]) == ([], 100)

    site._server.RequestHandlerClass.protocol_version = "HTTP/1.0"
    try:
        with pytest.raises(ShardmillError, match="could not be told from a whole one"):
            use(project, [f"{site.url}/{name}.jsonl" for name in "xy"]).build()
    finally:
        site._server.RequestHandlerClass.protocol_version = "HTTP/1.1"


def test_a_folder_that_cannot_be_listed_is_no_gap(project, site):
    site.faults += [("GET /v1/cc/$", 500)] * 7
    with pytest.raises(ShardmillError, match="/v1/cc: HTTP 500"):
        use(project, f"{site.url}/v1/*/*.gz").build()


@pytest.mark.parametrize(
    ("path", "message"),
    [("v1/x.jsonl", "there is no such file"), ("v2/*.gz", "matches no file")],
)
def test_a_missing_file_is_named_before_any_job(project, site, path, message):
    with pytest.raises(ShardmillError, match=message):
        use(project, f"{site.url}/{path}").build()


def test_deleted_downloads_come_back_only_when_needed(project, site):
    use(project, f"{site.url}/v1/cc/*.gz").build()
    shutil.rmtree(project.results / ".shardmill/downloads")
    assert project.build() == []
    (project.results / "tokens/train/web/1.bin").unlink()
    assert project.build() == ["download/web/1", "tokenize/web/1", "manifest/all"]
    with pytest.raises(ShardmillError, match=f"are gone, .*\n  {site.url}/v1/cc/1.json.gz\n"):
        use(project, f"{site.url}/v1/cc/0.json.gz").build()


def test_credentials_reach_the_server_and_nothing_else(project, site):
    site.app.allows = lambda request: (
        request.query_string == f"sig=a%2F{SECRET}".encode()
        or (request.authorization and request.authorization.password == f"p@{SECRET}")
    )
    signed_in = site.url.replace("://", f"://me:p%40{SECRET}@")
    use(project, [f"{signed_in}/v1/books/*.gz", f"{site.url}/v1/cc/0.json.gz?sig=a%2F{SECRET}"])
    site.faults += [("GET /v1/cc/0", 403)]
    output = project.snakemake("-p", "--keep-going", fails=True)
    assert "access was refused (HTTP 403: fault)" in output
    site.faults += [("GET /v1/cc/0", "drop")]
    output += project.snakemake("-p")
    assert project.manifest["sources"]["web"]["documents"] == 600
    assert SECRET not in output and holding_the_secret(project) == ["build.yaml"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@host/a@b.txt?sig=1&x=@", "https://host/a@b.txt"),
        ("https://me:p/w@host/a b.txt?sig=1", "https://host/a b.txt"),
        ("https://host:8080/a@b.txt", "https://host:8080/a@b.txt"),
        ("hf://datasets/a/b@v1/?.txt", "hf://datasets/a/b@v1/?.txt"),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == shown


@pytest.mark.parametrize("remote", [True, False])
def test_two_sources_of_one_file_share_no_row_between_train_and_test(project, site, remote):
    local = project.write("data/0.json.gz", FILES["v1/cc/0.json.gz"])
    names = [f"{site.url}/v1/cc/0.json.gz"] * 2 if remote else ["data/0.json.gz", str(local)]
    project.config["sources"] = {"a": {"files": names[0]}, "b": {"files": names[1]}}
    project.config["mixes"] = {"m": {"slices": {"a": {"train": 1}, "b": {"test": 0.1}}}}
    project.build()
    train, test = (project.documents(f"mix-tokens/m/{s}/part-00000") for s in ("train", "test"))
    assert len(test) == 20 and sorted(train + test) == sorted(expected_ids(texts(200, "cc/0")))


def test_remote_files_in_braces_make_one_bundle_and_then_rest(project, site):
    site.app.files |= {"src/f.c": b"int a;", "src/f.h": b"int b;", "src/f.o": b"\0\1"}
    use(project, f"{site.url}/src/f.{{c,h}}", format="text").build()
    assert project.manifest["sources"]["web"]["files"] == 2
    (tokens,) = project.results.glob("tokens/train/web/bundle-*.bin")
    assert project.documents(tokens.with_suffix("")) == expected_ids(["int a;", "int b;"])
    assert project.build() == []
    assert "Nothing to clean" in project.shardmill("clean")
