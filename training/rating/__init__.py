"""Training and evaluating rating models."""
