"""Reaching a Dask scheduler. A client that is given an address only connects out."""

from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLError
from textwrap import shorten

from distributed import Client, Security

from wattnas.errors import UserError
from wattnas.settings.model import Settings

_CONNECTING_SECONDS = 5
# This maps our TLS settings to Dask's.
_TLS = {"tls_ca_file": "tls_ca_file", "tls_cert": "tls_client_cert", "tls_key": "tls_client_key"}


@contextmanager
def connected(settings: Settings) -> Iterator[Client]:
    """Yield a client of the scheduler. A client that the user passed stays open afterwards."""
    scheduler = settings.scheduler
    if isinstance(scheduler, Client) and not scheduler.asynchronous:
        if scheduler.status != "running":
            raise UserError(f"The Dask client is {scheduler.status}. Give one that is connected.")
        yield scheduler
        return
    if not isinstance(scheduler, str):
        raise UserError(
            "The scheduler is an address such as tls://host:8786, or a blocking Client."
        )
    security = _security(settings, encrypted=scheduler.startswith("tls://"))
    try:
        client = Client(
            scheduler, timeout=_CONNECTING_SECONDS, security=security, set_as_default=False
        )
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise UserError(
            f"Cannot reach a Dask scheduler at {scheduler} ({shorten(str(error), 120)}).\n"
            "Check the address, that `dask scheduler` runs there, and that both sides agree on TLS."
        ) from None
    try:
        yield client
    finally:
        client.close()


def _security(settings: Settings, encrypted: bool) -> Security:
    """Return the TLS options. Those that the settings omit come from Dask's own configuration."""
    paths = {theirs: getattr(settings, ours) for ours, theirs in _TLS.items()}
    given = {name: str(path.expanduser()) for name, path in paths.items() if path}
    if given and not encrypted:
        raise UserError(f"With TLS settings, {settings.scheduler} has to start with tls://.")
    security = Security(**given)
    try:
        if encrypted and not security.get_connection_args("client")["ssl_context"]:
            raise UserError(f"{settings.scheduler} needs the settings {', '.join(_TLS)}.")
    except OSError as error:
        problem = "they are not PEM, or do not match" if isinstance(error, SSLError) else error
        raise UserError(f"Cannot use the TLS files: {problem}. Check {', '.join(_TLS)}.") from None
    return security
