"""How Mooncake's peers, who know only `host:port`, learn an engine's address and keys.

The server sends a nonce. The client answers with a nonce of its own, and a proof that it knows the
secret. The server then sends its own proof and the listing, and closes. The secret never travels.
"""

import contextlib
import hmac
import json
import os
import selectors
import socket
import threading
import time
import weakref
from dataclasses import dataclass, field

from farside._errors import Fault, error_for

_GREETING = b"farside-directory-1\n"
_NONCE = 16
_PROOF = 32
_PATIENCE = 10.0
_MOST_CALLERS = 256
_LONGEST_LISTING = 256 << 20


@dataclass
class Listing:
    address: bytes
    keys: dict[int, bytes] = field(default_factory=dict)  # by their buffers' addresses


def split_name(name: str) -> tuple[str, int]:
    """A host, and its port or 0. An IPv6 address has a port only if it is in brackets."""
    host, colon, port = name.rpartition(":")
    if not colon or (":" in host and not host.endswith("]")):
        host, port = name, "0"
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise error_for(Fault.INVALID_ARGUMENT, f"{name!r} is invalid; write HOST:PORT or [IPV6]:PORT")
    return host.removeprefix("[").removesuffix("]"), int(port)


def read_secret() -> bytes:
    return hmac.digest(os.environb.get(b"FARSIDE_MOONCAKE_SECRET", b""), _GREETING, "sha256")


def _prove(secret: bytes, *parts: bytes) -> bytes:
    return hmac.digest(secret, b"".join(parts), "sha256")


def fetch(name: str, secret: bytes) -> Listing:
    host, port = split_name(name)
    deadline = time.monotonic() + _PATIENCE

    def receive(link: socket.socket, most: int) -> bytes:
        received = bytearray()
        while len(received) < most:
            link.settimeout(max(deadline - time.monotonic(), 1e-3))
            if not (more := link.recv(min(most - len(received), 1 << 16))):
                break
            received += more
        return bytes(received)

    try:
        with socket.create_connection((host, port), _PATIENCE) as link:
            challenge = receive(link, len(_GREETING) + _NONCE)
            if not challenge.startswith(_GREETING):
                raise ConnectionError("that is not farside.mooncake, which both sides must use")
            nonce = os.urandom(_NONCE)
            link.sendall(nonce + _prove(secret, b"client", challenge, nonce))
            answer = receive(link, _LONGEST_LISTING)
        if not hmac.compare_digest(answer[:_PROOF], _prove(secret, b"server", nonce, answer[_PROOF:])):
            raise ConnectionError("it refuses us, or we it; give both the same FARSIDE_MOONCAKE_SECRET")
        address, keys = json.loads(answer[_PROOF:])
        return Listing(bytes.fromhex(address), {int(start): bytes.fromhex(key) for start, key in keys})
    except (OSError, TypeError, ValueError) as error:
        raise error_for(Fault.UNREACHABLE, f"cannot get the buffers of {name!r}: {error}") from error


@dataclass
class _Caller:
    challenge: bytes
    deadline: float
    heard: bytes = b""
    answer: memoryview | None = None  # what is left of it


class Server:
    """Gives the listing, as it is then, to each caller who knows the secret."""

    def __init__(self, listener: socket.socket, listing: Listing, secret: bytes) -> None:
        self._listener, self._listing, self._secret = listener, listing, secret
        self._stopped, self._running = socket.socketpair()
        self._callers: dict[socket.socket, _Caller] = {}  # the oldest first
        # Unlike epoll, poll has no state that a forked child would share.
        self._selector = selectors.PollSelector()
        listener.setblocking(False)
        for each in listener, self._stopped:
            self._selector.register(each, selectors.EVENT_READ)
        _servers.add(self)
        threading.Thread(target=self._serve, name="farside-directory", daemon=True).start()

    def stop(self) -> None:
        self._running.close()

    def close_sockets(self) -> None:
        for each in self._listener, self._stopped, self._running, *self._callers:
            each.close()

    def _serve(self) -> None:
        while True:
            ready = {key.fileobj for key, _ in self._selector.select(1 if self._callers else None)}
            if self._stopped in ready:
                return self.close_sockets()
            for link, caller in list(self._callers.items()):
                if time.monotonic() > caller.deadline or (link in ready and not self._step(link, caller)):
                    self._hang_up(link)
            if self._listener in ready:
                self._accept()

    def _accept(self) -> None:
        try:
            link, _ = self._listener.accept()
        except OSError:
            time.sleep(0.01)  # without a free descriptor, the listener stays readable
            return
        if len(self._callers) == _MOST_CALLERS:
            self._hang_up(next(iter(self._callers)))
        link.setblocking(False)
        self._callers[link] = caller = _Caller(_GREETING + os.urandom(_NONCE), time.monotonic() + _PATIENCE)
        self._selector.register(link, selectors.EVENT_READ)
        with contextlib.suppress(OSError):  # reading it will fail too
            link.send(caller.challenge)

    def _step(self, link: socket.socket, caller: _Caller) -> bool:
        """Returns whether there is more to do."""
        try:
            if caller.answer is None:
                more = link.recv(_NONCE + _PROOF - len(caller.heard))
                caller.heard += more
                if len(caller.heard) < _NONCE + _PROOF:
                    return bool(more)
                caller.answer = memoryview(self._answer(caller))
                self._selector.modify(link, selectors.EVENT_WRITE)
            caller.answer = caller.answer[link.send(caller.answer) :]
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return bool(caller.answer)

    def _answer(self, caller: _Caller) -> bytes:
        nonce, proof = caller.heard[:_NONCE], caller.heard[_NONCE:]
        if not hmac.compare_digest(proof, _prove(self._secret, b"client", caller.challenge, nonce)):
            return b""
        keys = [(start, key.hex()) for start, key in self._listing.keys.copy().items()]
        text = json.dumps([self._listing.address.hex(), keys]).encode()
        return _prove(self._secret, b"server", nonce, text) + text

    def _hang_up(self, link: socket.socket) -> None:
        self._selector.unregister(link)
        del self._callers[link]
        link.close()


_servers: weakref.WeakSet[Server] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A child's copy would keep a port open at which nobody answers."""
    for server in _servers:
        server.close_sockets()


os.register_at_fork(after_in_child=_close_inherited_sockets)
