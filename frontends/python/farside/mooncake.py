"""Mooncake's TransferEngine, on Farside. See docs/inference.md.

As in Mooncake, a failure is a return code. Its cause goes to the logger `farside.mooncake`.
"""

import contextlib
import ctypes
import enum
import ipaddress
import itertools
import logging
import os
import socket
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

from farside import _core, _directory
from farside._errors import Error, Fault, error_for

__all__ = ["Read", "TransferEngine", "TransferNotify", "TransferOpcode", "Write"]

_log = logging.getLogger(__name__)

# Mooncake's codes.
_FAILED = -1
_NOT_REGISTERED = -3
_OVERLAPS = -7


class TransferOpcode(enum.IntEnum):
    Read = 0
    Write = 1


Read, Write = TransferOpcode.Read, TransferOpcode.Write


@dataclass
class TransferNotify:
    name: str = ""
    msg: str = ""


@dataclass(frozen=True)
class _Session:
    """What we last learned of a peer."""

    address: bytes
    peer: _core.Peer
    streams: dict[int, _core.Stream]  # by the worker that is nearest to their buffers
    regions: dict[bytes, _core.RemoteRegion]  # by key
    by_address: _core._RemoteMap
    first_buffer: int


_List = Sequence[int]
# The peer's name, whether it writes, the three lists, and a notification.
_Request = tuple[str, bool, _List, _List, _List, bytes | None]
# A transfer, and its request if it relies on keys that we had learned before.
_Batch = tuple[_core.Completion, _Request | None]


def _failure(error: object, code: int = _FAILED) -> int:
    _log.error("farside: %s", error)
    return code


def _listen(host: str, port: int, any_port: bool) -> socket.socket:
    """On the port asked for if that is free, or else on one that FARSIDE_PORTS allows."""
    low, _, high = os.environ.get("FARSIDE_PORTS", "").partition("-")
    others = range(int(low or 0), int(high or low or 0) + 1) if any_port else ()
    family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    *earlier, last = [port] * bool(port) + list(others)
    for each in earlier:
        with contextlib.suppress(OSError):
            return socket.create_server((address[0], each, *address[2:]), family=family, backlog=socket.SOMAXCONN)
    return socket.create_server((address[0], last, *address[2:]), family=family, backlog=socket.SOMAXCONN)


def _unpack_unless_freed(peer: _core.Peer, key: bytes) -> _core.RemoteRegion | None:
    try:
        return peer.unpack(key)
    except Error as error:
        if error.fault != Fault.REVOKED:
            raise
        return None


def _shut_down(
    server: _directory.Server, engine: _core.Engine, listing: _directory.Listing, buffers: _core._LocalMap
) -> None:
    """At exit this comes before Python frees the arrays, which a bare address does not keep alive."""
    server.stop()
    with contextlib.suppress(Error):  # in a forked child
        for address in list(listing.keys):
            buffers.remove(engine, address)


class TransferEngine:
    """Any thread may use it. `transport_hint` and `location` are ignored: Farside finds both itself."""

    def __init__(self) -> None:
        self._opened: _core.Engine | None = None
        self._port = 0
        self._secret = _directory.read_secret()
        self._listing = _directory.Listing(b"")
        self._buffers = _core._LocalMap()
        self._registering = threading.Lock()
        self._sessions: dict[str, _Session] = {}
        self._batches: dict[int, _Batch] = {}
        self._batch_ids = itertools.count(1)

    @property
    def _engine(self) -> _core.Engine:
        if self._opened is None:
            raise error_for(Fault.INVALID_ARGUMENT, "the engine has not started; call initialize() first")
        return self._opened

    def initialize(self, local_hostname: str, metadata_server: str, protocol: str, device_name: str) -> int:
        if self._opened is not None:
            return _failure("the engine has started already; make another TransferEngine")
        try:
            host, port = _directory.split_name(local_hostname)
            peer_to_peer = metadata_server == "P2PHANDSHAKE"
            if not peer_to_peer and not port:
                return _failure(f"there is no metadata server, so name this engine HOST:PORT, not {local_hostname!r}")
            if not peer_to_peer:
                _log.warning("farside: peers call %s directly, so %r is not used", local_hostname, metadata_server)
            with contextlib.ExitStack() as on_failure:
                listener = on_failure.enter_context(_listen(host, port, any_port=peer_to_peer))
                bound, port = listener.getsockname()[:2]
                ip = ipaddress.ip_address(bound)
                engine = _core.Engine._open_on(
                    b"" if ip.is_unspecified else ip.packed, protocol == "tcp", local_hostname
                )
                on_failure.pop_all()
        except (Error, OSError, ValueError) as error:
            return _failure(f"cannot start on {local_hostname!r}, which must be an address of this host: {error}")
        self._opened, self._port, self._listing.address = engine, port, engine.address
        server = _directory.Server(listener, self._listing, self._secret)
        weakref.finalize(self, _shut_down, server, engine, self._listing, self._buffers)
        return 0

    def initialize_ext(
        self, local_hostname: str, metadata_server: str, protocol: str, device_name: str, metadata_type: str
    ) -> int:
        return self.initialize(local_hostname, metadata_server, protocol, device_name)

    def get_rpc_port(self) -> int:
        return self._port

    def register_memory(self, buffer_addr: int, capacity: int, location: str = "*") -> int:
        return self.batch_register_memory([buffer_addr], [capacity])

    def batch_register_memory(self, buffer_addresses: _List, capacities: _List, location: str = "*") -> int:
        """Registers all of them, or none."""
        if len(buffer_addresses) != len(capacities) or min((*buffer_addresses, *capacities), default=1) <= 0:
            return _failure("give as many addresses as sizes, each above 0")
        try:
            regions = list(map(self._engine._register_address, buffer_addresses, capacities))
        except Error as error:
            return _failure(error)
        return self._expose(regions)

    def _expose(self, regions: list[_core.Region]) -> int:
        """The map takes them over."""
        keys: dict[int, bytes] = {}
        with self._registering:
            for region in regions:
                if self._buffers.overlaps(region.address, region.size):
                    for added in keys:
                        self._buffers.remove(self._engine, added)
                    return _failure(
                        f"the buffer at {region.address:#x} overlaps another; register each once", _OVERLAPS
                    )
                keys[region.address] = region.key
                self._buffers.add(region)
            self._listing.keys.update(keys)
        return 0

    def unregister_memory(self, buffer_addr: int) -> int:
        return self.batch_unregister_memory([buffer_addr])

    def batch_unregister_memory(self, buffer_addresses: _List) -> int:
        """Cancels our transfers that use them. Afterwards nothing touches the buffers."""
        code = 0
        for address in buffer_addresses:
            if self._listing.keys.pop(address, None) is None:
                code = _failure(f"no registered buffer starts at {address:#x}", _NOT_REGISTERED)
                continue
            try:
                self._buffers.remove(self._engine, address)
            except Error as error:
                code = _failure(error)
        return code

    def allocate_managed_buffer(self, length: int) -> int:
        """Returns its address, or 0. Peers on this host map it."""
        if length <= 0:
            return _failure("a buffer's length must be above 0", 0)
        try:
            region = self._engine.allocate(length)
        except Error as error:
            return _failure(error, 0)
        address = region.address
        return address if self._expose([region]) == 0 else 0

    def free_managed_buffer(self, buffer_addr: int, length: int) -> int:
        return self.unregister_memory(buffer_addr)

    def write_bytes_to_buffer(self, dest_address: int, src_ptr: bytes | str, length: int) -> int:
        data = src_ptr.encode() if isinstance(src_ptr, str) else src_ptr
        if length > len(data) or not self._buffers.has_on_host(dest_address, length):
            return _failure(f"{length} bytes must be given, and lie in one registered buffer on the host")
        ctypes.memmove(dest_address, data, length)
        return 0

    def read_bytes_from_buffer(self, source_address: int, length: int) -> bytes:
        if not self._buffers.has_on_host(source_address, length):
            raise error_for(Fault.OUT_OF_RANGE, f"{length} bytes must lie in one registered buffer on the host")
        return bytes((ctypes.c_char * length).from_address(source_address))

    def _learn(self, name: str) -> _Session:
        engine, known = self._engine, self._sessions.get(name)
        listing = _directory.fetch(name, self._secret)
        if known is None or known.address != listing.address or known.peer.lost:
            peer = engine.add_peer(listing.address, name=name)
            known = _Session(listing.address, peer, {}, {}, _core._RemoteMap(), 0)
        regions, by_address = {}, _core._RemoteMap()
        for start, key in listing.keys.items():
            if region := known.regions.get(key) or _unpack_unless_freed(known.peer, key):
                regions[key] = region
                by_address.add(start, region)
        session = _Session(known.address, known.peer, known.streams, regions, by_address, next(iter(listing.keys), 0))
        self._sessions = {other: each for other, each in self._sessions.copy().items() if not each.peer.lost}
        self._sessions[name] = session
        return session

    def get_first_buffer_address(self, segment_name: str) -> int:
        try:
            return self._learn(segment_name).first_buffer
        except Error as error:
            return _failure(error, 0)

    def send_probe(self, peer_server_name: str) -> int:
        try:
            self._learn(peer_server_name)
        except Error as error:
            return _failure(error)
        return 0

    def warmup_efa_segment(self, segment_name: str) -> int:
        return self.send_probe(segment_name)

    def _start_in(self, session: _Session, request: _Request) -> _core.Completion:
        return _core._start_by_address(session.streams, session.peer, self._buffers, session.by_address, *request[1:])

    def _start(self, request: _Request) -> _Batch:
        """Asks the peer for its buffers only if it is new, or if they lack an address."""
        session = self._sessions.get(request[0])
        try:
            if session is not None and not session.peer.lost:
                return self._start_in(session, request), request
        except Error as error:
            if error.fault != Fault.REVOKED:
                raise
        return self._start_in(self._learn(request[0]), request), None

    def _finish(self, operation: _core.Completion, request: _Request | None) -> None:
        try:
            _wait(operation)
        except Error as error:
            if error.fault != Fault.REVOKED or request is None:
                raise
            # The peer may have registered that address again, with a new key.
            _wait(self._start_in(self._learn(request[0]), request))

    def batch_transfer_sync(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        opcode: TransferOpcode,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
    ) -> int:
        text = None if notify is None else f"{len(notify.name)}:{notify.name}{notify.msg}".encode()
        request = target_hostname, opcode == Write, buffers, peer_buffer_addresses, lengths, text
        try:
            self._finish(*self._start(request))
        except Error as error:
            return _failure(error)
        return 0

    def batch_transfer_async(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        opcode: TransferOpcode,
        transport_hint: str = "",
    ) -> int:
        """Returns the batch's id, or 0."""
        request = target_hostname, opcode == Write, list(buffers), list(peer_buffer_addresses), list(lengths), None
        try:
            batch = self._start(request)
        except Error as error:
            return _failure(error, 0)
        batch_id = next(self._batch_ids)
        self._batches[batch_id] = batch
        return batch_id

    def get_batch_transfer_status(self, batch_ids: _List) -> int:
        """Waits for all of them."""
        code = 0
        for batch_id in batch_ids:
            if (batch := self._batches.pop(batch_id, None)) is None:
                code = _failure(f"there is no batch {batch_id}; each is reported once")
                continue
            try:
                self._finish(*batch)
            except Error as error:
                code = _failure(error)
        return code

    def transfer_check_status(self, batch_id: int) -> int:
        """1 if it is done, 0 if it goes on, and -1 if it has failed."""
        try:
            if (batch := self._batches.get(batch_id)) and not batch[0].test():
                return 0
        except Error as error:
            return _failure(error)
        return self.get_batch_transfer_status([batch_id]) or 1

    def get_notifies(self) -> list[TransferNotify]:
        try:
            return [_read_notify(event.data) for event in self._engine.take_events()]
        except Error as error:
            _failure(error)
            return []

    # The rest are those with other arguments.

    def transfer_sync(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        opcode: TransferOpcode,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
    ) -> int:
        return self.batch_transfer_sync(target_hostname, [buffer], [peer_buffer_address], [length], opcode, notify)

    def transfer_sync_write(
        self, target_hostname: str, buffer: int, peer_buffer_address: int, length: int, transport_hint: str = ""
    ) -> int:
        return self.transfer_sync(target_hostname, buffer, peer_buffer_address, length, Write)

    def transfer_sync_read(
        self, target_hostname: str, buffer: int, peer_buffer_address: int, length: int, transport_hint: str = ""
    ) -> int:
        return self.transfer_sync(target_hostname, buffer, peer_buffer_address, length, Read)

    def transfer_submit_write(
        self, target_hostname: str, buffer: int, peer_buffer_address: int, length: int, transport_hint: str = ""
    ) -> int:
        return self.batch_transfer_async(target_hostname, [buffer], [peer_buffer_address], [length], Write)

    def batch_transfer_sync_write(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        transport_hint: str = "",
    ) -> int:
        return self.batch_transfer_sync(target_hostname, buffers, peer_buffer_addresses, lengths, Write)

    def batch_transfer_sync_read(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        transport_hint: str = "",
    ) -> int:
        return self.batch_transfer_sync(target_hostname, buffers, peer_buffer_addresses, lengths, Read)

    def batch_transfer_async_write(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        transport_hint: str = "",
    ) -> int:
        return self.batch_transfer_async(target_hostname, buffers, peer_buffer_addresses, lengths, Write)

    def batch_transfer_async_read(
        self,
        target_hostname: str,
        buffers: _List,
        peer_buffer_addresses: _List,
        lengths: _List,
        transport_hint: str = "",
    ) -> int:
        return self.batch_transfer_async(target_hostname, buffers, peer_buffer_addresses, lengths, Read)


TransferEngine.TransferOpcode = TransferOpcode  # type: ignore[attr-defined]


def _wait(operation: _core.Completion) -> None:
    """The caller has no other way to cancel a transfer after Ctrl-C."""
    try:
        operation.wait()
    except Error:
        raise
    except BaseException:
        operation.cancel()
        with contextlib.suppress(Error):
            operation.wait()
        raise


def _read_notify(data: bytes) -> TransferNotify:
    length, _, text = data.decode().partition(":")
    return TransferNotify(text[: int(length)], text[int(length) :])
