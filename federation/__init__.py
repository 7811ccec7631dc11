"""Federated training and inference. Nothing here imports Django."""
