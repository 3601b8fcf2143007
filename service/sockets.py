"""The listening sockets."""

import socket

from ..api.errors import SetupError


def bind(host: str, port: int, flag: str, *, shared: bool = False) -> socket.socket:
    """A bound socket. The kernel spreads connections over the listening `shared` ones of a port."""
    try:
        family, kind, _, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        )  # IPv4 first
        listener = socket.socket(family, kind)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {authority(host, port)} ({error.strerror}); "
            f"free it, or pass another --host or {flag}."
        ) from None
    return listener


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
