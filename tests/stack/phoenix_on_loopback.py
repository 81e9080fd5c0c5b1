"""Runs `phoenix serve` in Phoenix's own environment. By itself its gRPC server would listen on every address."""

import sys

import grpc.aio

_make_server = grpc.aio.server


def _server_on_loopback(*arguments, **options):
    server = _make_server(*arguments, **options)
    listen = server.add_insecure_port
    server.add_insecure_port = lambda address: listen(f"127.0.0.1:{address.rpartition(':')[2]}")
    return server


if __name__ == "__main__":
    grpc.aio.server = _server_on_loopback
    from phoenix.server.main import main

    sys.argv[1:] = ["serve"]
    main()
