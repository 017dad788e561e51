"""How a run's time is counted, and shared among candidates and finalists."""
