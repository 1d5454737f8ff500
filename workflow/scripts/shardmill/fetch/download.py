"""The job that downloads one remote file, and proves it whole before it takes its name."""

import hashlib
import itertools
import math
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from shardmill.corpus.shard import Remote
from shardmill.errors import ShardmillError
from shardmill.fetch.recorded import how_to_refresh
from shardmill.fetch.remote import info_of, version_of
from shardmill.jobs.files import file_sha256
from shardmill.jobs.run import Run
from shardmill.network import CutShortError, locate, raise_refusal, with_retries
from shardmill.urls import HubFile, hub_file, is_http

# Each job that uses Xet asks for a token, which is one of the Hub's 500 API calls in 300 s. At this
# size, using them up takes 450 MB/s. Plain HTTP needs none, but has only one connection.
XET_FROM_BYTES = 256 << 20


class DownloadSpec(msgspec.Struct):
    source: str
    remote: Remote
    path: str


def download(spec: DownloadSpec, run: Run) -> dict[str, Any]:
    address = run.job.hints["address"]
    if credentials := run.job.hints.get("credentials"):
        address = msgspec.json.decode(Path(credentials).read_bytes())[run.job.id]
    if hub_file(address) and "HF_HUB_DISABLE_XET" not in os.environ:
        from huggingface_hub import constants

        constants.HF_HUB_DISABLE_XET = (spec.remote.size or 0) < XET_FROM_BYTES
    get_whole(spec, address, run.stage(spec.path), run.say, run.progress)
    return {}


def get_whole(
    spec: DownloadSpec,
    address: str,
    target: str,
    say: Callable[[str], None] | None = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> None:
    attempts = itertools.count()

    def attempt() -> None:
        if hub := hub_file(address):
            # A copy in the Hub's own cache is taken, but only once: it may be the damaged one.
            _from_hub(hub, target, f"{spec.path}.partial", afresh=next(attempts) > 0)
            _require_hash(spec.remote, target)
        else:
            _from_server(address, target, progress)
            _require_unchanged(spec, address)
        if spec.remote.size not in (None, size := os.path.getsize(target)):
            raise CutShortError(f"{size:,} of {spec.remote.size:,} bytes came")

    with_retries(address, attempt, say)


def _from_hub(hub: HubFile, target: str, folder: str, afresh: bool) -> None:
    """The Hub's fsspec client would list the file's folder first, in each of thousands of jobs."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        path = hf_hub_download(
            hub.repository,
            hub.path,
            repo_type=hub.kind,
            revision=hub.revision,
            local_dir=folder,
            force_download=afresh,
        )
        os.replace(path, target)
    except OSError as error:
        if str(error).startswith("Consistency check failed"):
            raise CutShortError("the download was cut short") from None
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _from_server(address: str, target: str, progress: Callable[[float, float], None]) -> None:
    from fsspec.callbacks import Callback

    system, path = locate(address)
    callback = Callback(hooks={"progress": lambda size, done: progress(done, size or math.inf)})
    options = {"raise_for_status": _require_marked_end} if is_http(address) else {}
    system.get_file(path, target, callback=callback, **options)


async def _require_marked_end(response: Any) -> None:
    await raise_refusal(response)
    response.raise_for_status()
    chunked = "chunked" in response.headers.get("Transfer-Encoding", "").lower()
    if not chunked and "Content-Length" not in response.headers:
        raise ValueError(
            "the server gives no length, so a cut download could not be told from a whole one. "
            "Download the file yourself, and name the copy"
        )


def _require_hash(remote: Remote, path: str) -> None:
    kind, _, expected = remote.version.partition(":")
    if kind == "git":
        header = b"blob %d\0" % os.path.getsize(path)
        algorithm = hashlib.sha256 if len(expected) == 64 else hashlib.sha1  # the repository's
        with open(path, "rb") as file:
            found = hashlib.file_digest(file, lambda: algorithm(header)).hexdigest()
    else:
        found = file_sha256(path)
    # The Hub masks the hashes of a gated dataset that is listed without access to it.
    if found != expected and expected.isalnum():
        raise CutShortError("the download does not have the hash that the Hub lists")


def _require_unchanged(spec: DownloadSpec, address: str) -> None:
    """Asked afterwards, so that it also catches a file replaced midway."""
    info = info_of(address)
    if info["size"] != spec.remote.size or version_of(info) not in ("", spec.remote.version):
        raise ShardmillError(
            f"{spec.remote.url} has changed since it was listed. To take it as it is now, "
            f"{how_to_refresh(spec.source)}."
        )
