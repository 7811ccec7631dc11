"""What tells an administrator that the portal works: probes, metrics and a line for each request."""
