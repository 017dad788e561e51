"""`python -m wattnas`."""

from wattnas.cli import main

main()
