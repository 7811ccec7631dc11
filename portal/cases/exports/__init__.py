"""A case as files to take away. Plain functions of a Report; nothing here imports Django."""
