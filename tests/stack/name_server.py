"""A name server on loopback that gives one list of addresses for any name, as a headless Service's does."""

import socket
import struct
import threading
from contextlib import contextmanager
from socketserver import BaseRequestHandler, UDPServer

_A_RECORD = b"\x00\x01\x00\x01"


@contextmanager
def name_server(addresses):
    """Yields its own address. The list may be changed while it runs."""

    class Handler(BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            question = query[12 : query.index(0, 12) + 5]
            found = addresses if question.endswith(_A_RECORD) else []
            header = query[:2] + struct.pack("!5H", 0x8580, 1, len(found), 0, 0)
            answers = [b"\xc0\x0c" + _A_RECORD + struct.pack("!IH", 1, 4) + socket.inet_aton(each) for each in found]
            connection.sendto(header + question + b"".join(answers), self.client_address)

    with UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
