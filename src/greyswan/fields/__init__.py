"""Fields of any kind: where they lie, when they were taken, and what is measured of them."""
