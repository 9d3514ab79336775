"""Self-contained HTML pages: the report on stored results, and the figures of an evaluation."""
