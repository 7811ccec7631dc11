"""Federated training and inference. Nothing here imports Django."""

import os

# The Hugging Face client reads this when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
