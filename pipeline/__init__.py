"""Texts in, results out. Nothing here knows about queues or SQL."""
