"""A relay in front of a loopback server, which can take that server away."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Door(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.behind, self.port = port, self.server_address[1]
        self.state = "open"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.state = "shut"
        self.shutdown()
        self.server_close()

    @contextmanager
    def being(self, state):
        """`shut` cuts every connection, old or new. `silent` keeps them and passes nothing on."""
        self.state = state
        try:
            yield
        finally:
            self.state = "open"


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.behind)) as inner:
            other = {self.request: inner, inner: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.server.state != "shut":
                watched = list(other) if self.server.state == "open" else []
                for end in select.select(watched, [], [], 0.2)[0]:
                    if self.server.state == "shut" or not (data := end.recv(2**16)):
                        return
                    other[end].sendall(data)
