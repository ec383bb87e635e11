"""A server on loopback that answers the Hub's download routes."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34
_ROUTE = re.compile(r"/(?:api/models/)?([^/]+/[^/?]+)(?:/(revision|tree|resolve)/([^/?]+)(?:/([^?]+))?)?")


@contextlib.contextmanager
def serve(repos):
    """Serve {"owner/repo": folder} at the revisions main, v1 and COMMIT. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            repo, route, revision, file = _ROUTE.match(self.path).groups()
            if repo not in repos:
                gated = repo.endswith("gated")
                return self.answer(403 if gated else 404, error="GatedRepo" if gated else "RepoNotFound")
            if revision not in (None, "main", "v1", COMMIT):
                return self.answer(404, error="RevisionNotFound")
            files = {path.name: path.read_bytes() for path in repos[repo].iterdir() if path.is_file()}
            if route == "resolve":
                return self.answer(200, files[file])
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
            about = {"id": repo, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, json.dumps(listing if route == "tree" else about).encode())

        do_HEAD = do_GET

        def answer(self, status, body=b"{}", error=None):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            if error:
                self.send_header("X-Error-Code", error)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
