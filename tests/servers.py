"""Servers on loopback for the real clients: plain HTTP, a stand-in for the Hub, and faults."""

import hashlib
import json
import logging
import re
import socket
import threading
from urllib.parse import quote

from werkzeug import Request, Response
from werkzeug.serving import make_server


class Server:
    """Serves a WSGI `app`. Each of `faults` strikes the first request that its regex matches."""

    def __init__(self, app):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self.app = app
        self.requests = []  # such as "GET /a.jsonl?x=1"
        self.faults = []  # (regex, a Response, an HTTP status or "drop")
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, environ, start):
        request = Request(environ)
        line = f"{request.method} {request.full_path.rstrip('?')}"
        line += " (range)" * ("Range" in request.headers)
        self.requests.append(line)
        fault = next((fault for fault in self.faults if re.search(fault[0], line)), None)
        if fault is None:
            return self.app(environ, start)
        self.faults.remove(fault)
        if isinstance(fault[1], Response):
            return fault[1](environ, start)
        if fault[1] != "drop":
            return Response("fault", fault[1], {"Retry-After": "7"} if fault[1] == 429 else {})(
                environ, start
            )
        return self._half(b"".join(self.app(environ, start)), environ["werkzeug.socket"])

    def _half(self, body, connection):
        yield body[: len(body) // 2]
        connection.shutdown(socket.SHUT_RDWR)


def _file(request, content, headers=None):
    response = Response(content, headers=headers, mimetype="application/octet-stream")
    response.set_etag(hashlib.sha256(content).hexdigest())
    return response.make_conditional(request, True, len(content))


def _children(paths, folder):
    """The names in a folder, with a slash after those of folders."""
    below = (path.removeprefix(folder) for path in paths if path.startswith(folder))
    return sorted({"".join(path.partition("/")[:2]) for path in below})


class Website:
    """Files, and index pages like Apache's."""

    def __init__(self):
        self.files = {}
        self.allows = lambda request: True

    @Request.application
    def __call__(self, request):
        path = request.path[1:]
        if not self.allows(request):
            return Response("no", 403)
        if path in self.files:
            return _file(request, self.files[path])
        if not (names := _children(self.files, path) if request.path.endswith("/") else []):
            return Response("missing", 404)
        links = ["?C=N;O=D", "/", "../", *map(quote, names)]
        return Response(
            "\n".join(f'<a href="{link}">x</a>' for link in links), mimetype="text/html"
        )


class Hub:
    """The routes that huggingface_hub and hf_xet call, with the headers and keys that they read."""

    PAGE = 2
    TOKEN = "hf_made_up_for_this_test"

    def __init__(self):
        self.revisions = {}  # (repository, branch or commit) -> (commit, files)
        self.gated = set()
        self.git_hash = hashlib.sha1
        self.xet = None  # hash -> content; set it to {} to serve files through Xet

    def commit(self, repository, files, branch="main"):
        commit = self.git_hash(repr(sorted(files.items())).encode()).hexdigest()
        for revision in (branch, commit):
            self.revisions[repository, revision] = commit, dict(files)
        return commit

    @Request.application
    def __call__(self, request):
        if request.path.startswith("/xet/"):
            return self._xet_storage(request)
        route = r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?"
        if not (found := re.fullmatch(route, request.path)):
            return Response("no such route", 404)
        repository, action, revision, path = found.groups()
        if (repository, "main") not in self.revisions:
            return self._error(401, "RepoNotFound")
        if (repository, revision or "main") not in self.revisions:
            return self._error(404, "RevisionNotFound")
        commit, files = self.revisions[repository, revision or "main"]
        if action == "tree":
            return self._tree(request, files, path)
        if action == "paths-info":
            entries = self._entries(files, "", recursive=True)
            wanted = request.form.getlist("paths")
            return self._json([entry for entry in entries if entry["path"] in wanted])
        if action == "xet-read-token":
            token = {"Cas-Url": f"{request.host_url}xet", "Access-Token": "dummy"}
            token["Token-Expiration"] = str(2**32)
            return Response(headers={f"X-Xet-{key}": value for key, value in token.items()})
        if action != "resolve":
            return self._json({"id": repository, "sha": commit})
        signed_in = request.headers.get("Authorization") == f"Bearer {self.TOKEN}"
        if repository in self.gated and path != "README.md" and not signed_in:
            return self._error(401, "GatedRepo")
        if path not in files:
            return self._error(404, "EntryNotFound", commit)
        headers = {"X-Repo-Commit": commit}
        if self.xet is not None and path != "README.md":
            headers["X-Xet-Hash"] = key = hashlib.sha256(files[path]).hexdigest()
            headers["X-Xet-Refresh-Route"] = (
                f"{request.host_url}api/datasets/{repository}/xet-read-token/{commit}"
            )
            self.xet[key] = files[path]
        return _file(request, files[path], headers)

    def _xet_storage(self, request):
        """Each file is one block of one uncompressed chunk."""
        route, _, key = request.path.removeprefix("/xet/").rpartition("/")
        if route not in ("v1/reconstructions", "blocks"):
            return Response("no such route", 404)
        content = self.xet[key]
        block = (b"\0" + len(content).to_bytes(3, "little")) * 2 + content
        if route == "blocks":
            return _file(request, block)
        if request.range and request.range.ranges[0][0] >= len(content):
            return Response(status=416)
        chunks = {"range": {"start": 0, "end": 1}}
        place = {"url": f"{request.host_url}xet/blocks/{key}"}
        place["url_range"] = {"start": 0, "end": len(block) - 1}
        return self._json(
            {
                "offset_into_first_range": 0,
                "terms": [chunks | {"hash": key, "unpacked_length": len(content)}],
                "fetch_info": {key: [chunks | place]},
            }
        )

    def _tree(self, request, files, path):
        recursive = request.args.get("recursive", "").lower() == "true"
        entries = list(self._entries(files, path and f"{path}/", recursive))
        if not entries:
            return self._error(404, "EntryNotFound")
        start = int(request.args.get("cursor", 0))
        response = self._json(entries[start : start + self.PAGE])
        if start + self.PAGE < len(entries):
            query = f"recursive={recursive}&cursor={start + self.PAGE}"
            response.headers["Link"] = f'<{request.base_url}?{query}>; rel="next"'
        return response

    def _entries(self, files, folder, recursive):
        for name in _children(files, folder):
            path = folder + name
            if name.endswith("/"):
                yield {"type": "directory", "path": path[:-1], "oid": "0" * 40, "size": 0}
                yield from self._entries(files, path, True) if recursive else ()
                continue
            size, content = len(files[path]), files[path]
            blob = self.git_hash(b"blob %d\0" % size + content).hexdigest()
            entry = {"type": "file", "path": path, "oid": blob, "size": size}
            if path.endswith((".parquet", ".gz")):
                sha256 = hashlib.sha256(content).hexdigest()
                entry["lfs"] = {"oid": sha256, "size": size, "pointerSize": 130}
            yield entry

    def _json(self, value):
        return Response(json.dumps(value), mimetype="application/json")

    def _error(self, status, code, commit=None):
        headers = {"X-Error-Code": code} | ({"X-Repo-Commit": commit} if commit else {})
        return Response(code, status, headers)
