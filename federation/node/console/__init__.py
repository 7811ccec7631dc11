"""The node's local web page."""
