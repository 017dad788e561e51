"""Serving the dashboard."""

import ipaddress
import logging
import os
import socket
from collections.abc import Callable
from pathlib import Path

import waitress

from wattnas.dashboard.app import LOCAL_HOSTS, create_app
from wattnas.errors import UserError

logger = logging.getLogger(__name__)


def view(
    folder: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8050,
    on_ready: Callable[[str], object] = logger.info,
) -> None:
    """Serve the dashboard of the runs under `folder` until interrupted.

    Port 0 takes any that is free. `on_ready` gets the address once it answers.
    """
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        private = ipaddress.ip_address(address).is_loopback
        app = create_app(Path(folder).expanduser(), hosts={*LOCAL_HOSTS, host} if private else None)
        if not private:
            logger.warning("Whoever can reach %s can see these runs and take their models.", name)
        # A page asks for more files at once than there are threads, which is no cause for alarm.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(app, sockets=[listener])
        on_ready(f"http://{name}:{port}/")
        server.run()


def _listening(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UserError(f"There is no port {port}. Choose one from 0 to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise UserError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host."
        ) from None
