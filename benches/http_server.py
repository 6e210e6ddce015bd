"""A local web server that answers ranged requests after a delay, as a distant one would."""

import re
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class Server(ThreadingHTTPServer):
    """Serves a folder for as long as its `with` block lasts, and notes what it was asked."""

    request_queue_size = 256

    def __init__(self, folder: Path, delay: float = 0.02) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.delay = folder, delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: The length of each body that was sent.
        self.sent: list[int] = []
        self.most_at_once = 0
        self.gives_ranges = True
        #: What to answer instead of data.
        self.refusal: HTTPStatus | None = None
        self.waiting: set[object] = set()

    def __enter__(self) -> "Server":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        server, path = self.server, self.server.folder / Path(self.path.partition("?")[0]).name
        server.waiting.add(self)
        server.most_at_once = max(server.most_at_once, len(server.waiting))
        time.sleep(server.delay)
        server.waiting.remove(self)
        if server.refusal or not path.is_file():
            return self.send_error(server.refusal or HTTPStatus.NOT_FOUND)
        status = path.stat()
        asked = re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))
        start, end = 0, status.st_size
        if asked and server.gives_ranges:
            first, last = asked[1], int(asked[2])
            start, end = (int(first), min(last + 1, end)) if first else (max(0, end - last), end)
            self.send_response(HTTPStatus.PARTIAL_CONTENT)
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
        else:
            self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(end - start))
        self.send_header("ETag", f'"{status.st_mtime_ns}"')
        self.end_headers()
        if self.command == "GET":
            server.sent.append(end - start)
            with path.open("rb") as file:
                self.connection.sendfile(file, start, end - start)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not printed."""
