"""Noticing a dead host. TensorFlow would wait for it for ever, or fail without its name."""

import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from pipemode.channels.cluster import Cluster
from pipemode.errors import PipeModeError, Stopped, TrainingError

T = TypeVar("T")

_PROBE_SECONDS = 1.0
_REFUSED_SECONDS = 3.0
"""A host that answered before and now refuses has lost its process, and will not come back."""
_SUSPECT_SECONDS = 5.0
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


class _Peer:
    def __init__(self, name: str, address: tuple[str, int], timeout: float) -> None:
        self._name, self._address, self._timeout = name, address, timeout
        self._heard = time.monotonic()
        self.joined = False
        self.verdict: TrainingError | None = None

    def watch(self, over: threading.Event) -> None:
        while self.verdict is None and not over.wait(_PROBE_SECONDS):
            self._probe()

    def hear(self) -> None:
        self._heard, self.joined = time.monotonic(), True

    def suspect(self) -> None:
        """After TensorFlow has given up on some host, a short silence shows which."""
        self._timeout = min(self._timeout, _SUSPECT_SECONDS)

    def _probe(self) -> None:
        """Greet its gRPC server: the kernel would accept a connection for a frozen process too."""
        refused = False
        try:
            with socket.create_connection(self._address, 2 * _PROBE_SECONDS) as connection:
                connection.sendall(_HTTP2_GREETING)
                if connection.recv(1):
                    self.hear()
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError)
        silent = time.monotonic() - self._heard
        host = f"host {self._name}"
        if self.joined and refused and silent > _REFUSED_SECONDS:
            self.verdict = TrainingError(f"{host} has died", "its log has the cause")
        elif self.joined and silent > self._timeout:
            cause = f"{host} has stopped answering, {silent:.0f} s ago"
            self.verdict = TrainingError(cause, "see its log")
        elif silent > self._timeout:
            self.verdict = TrainingError(
                f"{host} did not join within {silent:.0f} s",
                "see its log, check that the hosts may reach each other on port "
                f"{self._address[1]}, or raise train.peer_timeout",
            )


def _take_back_sigterm() -> None:
    """TensorFlow's multi-worker server installs a handler of its own, which swallows the signal."""
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def while_peers_live(
    work: Callable[[Callable[[], None]], T], cluster: Cluster, timeout: float, stop: threading.Event
) -> T:
    """Run `work` on a thread that can be abandoned inside a collective that will never end.

    `work` calls its argument once all hosts have met, as one can come and go between two probes.
    """
    if cluster.size == 1:
        return work(lambda: None)
    peers = [_Peer(name, address, timeout) for name, address in cluster.peers.items()]
    outcome: Future[T] = Future()
    over = threading.Event()

    def met() -> None:
        for peer in peers:
            peer.hear()

    def run() -> None:
        try:
            outcome.set_result(work(met))
        except BaseException as error:
            outcome.set_exception(error)

    def check() -> None:
        for peer in peers:
            if peer.verdict:
                raise Stopped if stop.is_set() else peer.verdict

    threading.Thread(target=run, name="pipemode-train", daemon=True).start()
    for peer in peers:
        threading.Thread(target=peer.watch, args=(over,), name="pipemode-peer", daemon=True).start()
    try:
        while not wait([outcome], 0.05).done:
            _take_back_sigterm()
            check()
            if stop.is_set() and not all(peer.joined for peer in peers):
                raise Stopped  # Nothing has been trained yet.
        if not isinstance(outcome.exception(), PipeModeError | Stopped | None):
            # A broken collective is usually the first sign of a death, and hides whose it was.
            for peer in peers:
                peer.suspect()
            deadline = time.monotonic() + _REFUSED_SECONDS + 3 * _PROBE_SECONDS
            while time.monotonic() < deadline:
                check()
                time.sleep(0.1)
        return outcome.result()
    finally:
        over.set()
