"""The places that `portal.storage` can keep files in."""
