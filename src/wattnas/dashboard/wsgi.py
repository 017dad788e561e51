"""The entry point for a WSGI server: `waitress-serve wattnas.dashboard.wsgi:application`.

`WATTNAS_DIR` is the folder to show, `WATTNAS_PREFIX` the URL path, and `WATTNAS_HOSTS` the public
host names, with commas between them.
"""

import os
from pathlib import Path

from wattnas.dashboard.app import LOCAL_HOSTS, create_app
from wattnas.errors import UserError

if not (_folder := os.environ.get("WATTNAS_DIR")):
    raise UserError("Set WATTNAS_DIR to the folder of the runs to show.")
_hosts = os.environ.get("WATTNAS_HOSTS", "").lower().replace(",", " ").split()

application = create_app(
    Path(_folder), prefix=os.environ.get("WATTNAS_PREFIX", "/"), hosts={*LOCAL_HOSTS, *_hosts}
)
