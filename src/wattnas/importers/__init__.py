"""Other tools' files as tables and runs."""
