"""Trains a profile model from corpora that need no annotation (docs/profiling.md)."""
