"""The base of the HTTP servers that tests start on loopback."""

import contextlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Speaks HTTP/1.1 quietly, and sends every method to `serve`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        raise NotImplementedError

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def body_pieces(self):
        """Yields the request's body as it arrives, chunked or not."""
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
                yield from self._read(size)
                self.rfile.readline()
            self.rfile.readline()
        else:
            yield from self._read(int(self.headers.get("Content-Length", 0)))

    def _read(self, size):
        while size:
            piece = self.rfile.read1(min(size, 1 << 18))
            if not piece:
                raise ConnectionError("the request ended early")
            size -= len(piece)
            yield piece

    def reply(self, status, body=b"", headers=None):
        """Sends a whole reply. A `body` that is neither bytes nor text goes as JSON."""
        headers = dict(headers or {})
        if not isinstance(body, bytes | str):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    """Serves from its creation until `close`, or the end of a `with` block."""

    request_queue_size = 128

    def __init__(self, handler, tls=None, port=0):
        super().__init__(("127.0.0.1", port), handler)
        self._tls = tls
        self._clients = set()
        self.closed = threading.Event()
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self._accept, daemon=True).start()

    def server_bind(self):
        # HTTPServer's own would look the host's name up in DNS.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def _accept(self):
        while True:
            try:
                client, address = self.socket.accept()
            except OSError:
                return
            with contextlib.suppress(OSError):
                if self._tls:
                    client = self._tls.wrap_socket(
                        client, server_side=True, do_handshake_on_connect=False
                    )
                self._clients.add(client)
                self.process_request(client, address)

    def close_request(self, request):
        self._clients.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):  # clients may hang up at any time
            super().handle_error(request, client_address)

    def drop_connections(self):
        """Breaks every open connection, as a failing network would. New ones are served."""
        for client in list(self._clients):
            hang_up(client)

    def close(self):
        self.closed.set()
        hang_up(self.socket)
        self.server_close()
        self.drop_connections()

    def __exit__(self, *_):
        self.close()


def hang_up(connection):
    """Shuts a socket down beneath any TLS, which wakes a thread that is blocked on it."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
