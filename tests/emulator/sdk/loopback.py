"""Once imported, any attempt to reach another machine is stopped before it starts, and listed."""

import sys

attempts = []


def _audit(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        attempts.append(host)
        raise ConnectionRefusedError(f"this test may not reach {host}")


sys.addaudithook(_audit)
