"""Pass connections on from one address to another.

This file also runs as a script inside a serving container, where it joins a Unix socket in a
mounted folder to the server's port. So the container publishes no port, and needs no network.
It imports nothing from the package, and keeps to what an old Python in a user's image can run.
"""

import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Union

Address = Union[str, int]  # noqa: UP007
"""The path of a Unix socket, or a port on loopback."""


def connect(address: Address) -> socket.socket:
    if isinstance(address, int):
        return socket.create_connection(("127.0.0.1", address))
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def relay(listener: socket.socket, target: Address) -> None:
    """Returns once `listener` has been shut down."""
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_join, args=(client, target), daemon=True).start()


def _join(client: socket.socket, target: Address) -> None:
    with client, suppress(OSError), connect(target) as server:
        sending = threading.Thread(target=_copy, args=(client, server), daemon=True)
        sending.start()
        _copy(server, client)
        sending.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    # A server may refuse a body before its end. The rest is still read, or the client would be
    # reset before it saw why.
    with suppress(OSError):
        for data in iter(lambda: source.recv(1 << 18), b""):
            with suppress(OSError):
                sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    _listener = socket.socket(socket.AF_UNIX)
    _listener.bind(sys.argv[1])
    Path(sys.argv[1]).chmod(0o666)  # It is root's, in a folder that only the caller can enter.
    _listener.listen(128)
    relay(_listener, int(sys.argv[2]))
