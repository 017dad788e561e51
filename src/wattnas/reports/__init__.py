"""The statistical report: its findings as data, and as one page."""
