"""The first pass: one structured request for each text, to any OpenAI-compatible endpoint."""
