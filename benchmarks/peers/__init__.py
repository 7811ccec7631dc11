"""Conferra side by side with other federated learning frameworks."""
