"""A loopback HTTP server that hands every request to one function."""

import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from http.client import responses
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qs

from dlt_sinks.testing.messages import Request, Response

HOST = "127.0.0.1"
SHUTDOWN_POLL_SECONDS = 0.01


class Server(ThreadingHTTPServer):
    """Serves from construction until `close`. When `respond` returns None, it hangs up."""

    request_queue_size = 128  # the default of 5 stalls a burst of new connections for a second

    def __init__(self, respond: Callable[[Request], Response | None]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.respond = respond
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self._connections: set[socket.socket] = set()
        threading.Thread(
            target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True
        ).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        # Kept-alive connections would otherwise go on being served.
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def server_bind(self) -> None:
        # HTTPServer adds a reverse DNS lookup, which can take seconds.
        TCPServer.server_bind(self)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients on purpose, so a broken connection is not news.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _exchange(self) -> None:
        request = self._read()
        response = self.server.respond(request) if request else None
        if response is None:
            self.close_connection = True
        else:
            self.wfile.write(_serialise(response))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange

    def _read(self) -> Request | None:
        """The request, or None if the client went away before finishing it."""
        length = int(self.headers.get("Content-Length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            return None
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        parameters = parse_qs(query, keep_blank_values=True)
        return Request(self.command, path, parameters, headers, content, target=self.path)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr clean: the emulator has its own request log."""


def _serialise(response: Response) -> bytes:
    """Head and body together, so that a response is one write."""
    content = response.encode()
    headers = {
        "Content-Type": "application/json; charset=utf-8",
        **{name.title(): value for name, value in response.headers.items()},
        "Content-Length": len(content),
    }
    lines = [f"HTTP/1.1 {response.status} {responses.get(response.status, 'Unknown')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(lines).encode("latin-1") + b"\r\n\r\n" + content
