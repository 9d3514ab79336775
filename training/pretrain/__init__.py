"""Pre-training a base model, as in the economy paper."""
