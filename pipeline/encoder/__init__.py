"""The rating model: a transformer with one head per aspect, beside a linear model of character n-grams."""

import os

# Both are read when their library is first imported.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
