"""Data sets, losses, trainers and evaluation."""
