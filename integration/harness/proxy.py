"""A loopback TCP proxy that counts requests and injects a fault at a given request index."""

import contextlib
import enum
import socket
import threading
from collections.abc import Callable

BUFFER_SIZE = 1 << 20


class ProxyFault(enum.Enum):
    """The fault that the proxy injects at `request_index`."""

    DROP_REQUEST = enum.auto()
    """Close the connection before the server receives the request."""
    DROP_REPLY = enum.auto()
    """Forward the request, and close the connection before the client receives the reply."""
    DELAY_REQUEST = enum.auto()
    """Forward the request after the callback returns."""


class FaultProxy:
    """A set of relays that share one request counter. Each chunk of bytes from a client counts as a request."""

    def __init__(self) -> None:
        self._server_sockets: list[socket.socket] = []
        self._counter_lock = threading.Lock()
        self.cancel_fault()

    def schedule_fault(
        self, request_index: int | None, fault: ProxyFault, on_fault: Callable[[], object] | None = None
    ) -> None:
        """Resets the counter and schedules `fault` at `request_index`. Injection calls `on_fault`."""
        self.request_count = 0
        self.has_fired = False
        self._request_index = request_index
        self._fault = fault
        self._on_fault = on_fault

    def cancel_fault(self) -> None:
        """Resets the counter and cancels the scheduled fault."""
        self.schedule_fault(None, ProxyFault.DELAY_REQUEST)

    def start_relay(self, server_port: int) -> int:
        """Starts a relay to `server_port`, and returns the port that it listens on."""
        server_socket = socket.create_server(("127.0.0.1", 0))
        self._server_sockets.append(server_socket)
        threading.Thread(target=self._accept_connections, args=(server_socket, server_port), daemon=True).start()
        return int(server_socket.getsockname()[1])

    def close(self) -> None:
        """Stops accepting connections."""
        for server_socket in self._server_sockets:
            server_socket.shutdown(socket.SHUT_RDWR)
            server_socket.close()

    def _accept_connections(self, server_socket: socket.socket, server_port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = server_socket.accept()
                server = socket.create_connection(("127.0.0.1", server_port))
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                drop_reply = threading.Event()
                for forward in [self._forward_requests, self._forward_replies]:
                    threading.Thread(target=forward, args=(client, server, drop_reply), daemon=True).start()

    def _forward_requests(self, client: socket.socket, server: socket.socket, drop_reply: threading.Event) -> None:
        with contextlib.suppress(OSError), client:
            while data := client.recv(BUFFER_SIZE):
                fault = self._count_request()
                if fault is ProxyFault.DROP_REPLY:
                    drop_reply.set()
                elif fault is not None:
                    self._call_fault_callback()
                if fault is ProxyFault.DROP_REQUEST:
                    break
                server.sendall(data)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def _forward_replies(self, client: socket.socket, server: socket.socket, drop_reply: threading.Event) -> None:
        with contextlib.suppress(OSError), server:
            while data := server.recv(BUFFER_SIZE):
                if drop_reply.is_set():
                    self._call_fault_callback()
                    break
                client.sendall(data)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _count_request(self) -> ProxyFault | None:
        """Increments the counter, and returns the fault that is scheduled for this request."""
        with self._counter_lock:
            is_scheduled = self.request_count == self._request_index
            self.request_count += 1
        if not is_scheduled:
            return None
        self.has_fired = True
        return self._fault

    def _call_fault_callback(self) -> None:
        if self._on_fault:
            self._on_fault()
