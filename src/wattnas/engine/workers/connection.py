"""Reaching a Dask scheduler. A client that is given an address only connects out."""

from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLError
from textwrap import shorten

from distributed import Client, Security

from wattnas.engine.settings import Settings
from wattnas.errors import UserError

_CONNECTING_SECONDS = 5


@contextmanager
def connected(settings: Settings) -> Iterator[Client]:
    """A client that the user passed stays open afterwards."""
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
    """What the settings leave out comes from Dask's own configuration."""
    names = {
        "tls_ca_file": "tls_ca_file",
        "tls_cert": "tls_client_cert",
        "tls_key": "tls_client_key",
    }
    given = {}
    for ours, theirs in names.items():
        if path := getattr(settings, ours):
            given[theirs] = str(path.expanduser())
    if given and not encrypted:
        raise UserError(f"With TLS settings, {settings.scheduler} has to start with tls://.")
    security = Security(**given)
    try:
        if encrypted and not security.get_connection_args("client")["ssl_context"]:
            raise UserError(f"{settings.scheduler} needs the settings {', '.join(names)}.")
    except OSError as error:
        problem = "they are not PEM, or do not match" if isinstance(error, SSLError) else error
        raise UserError(f"Cannot use the TLS files: {problem}. Check {', '.join(names)}.") from None
    return security
