"""Scoring candidates, by training them or by looking them up, and finishing the finalists."""
