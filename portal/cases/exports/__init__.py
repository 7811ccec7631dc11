"""A case as a PDF. Its words and pictures come from `federation.reports`."""
