"""An opinion as words, pictures and DICOM objects, the same from the portal and from a node."""
