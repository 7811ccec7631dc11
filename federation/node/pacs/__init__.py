"""The node among a hospital's DICOM systems: receiving images, fetching them, and answering them."""
