"""The hospital's images: de-identified, checked and labelled."""
