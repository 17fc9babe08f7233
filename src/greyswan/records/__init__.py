"""Records: everything that has snapshots, how it is stored, and readers of other formats."""
