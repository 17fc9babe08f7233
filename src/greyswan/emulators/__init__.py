"""Diffusion emulators. They see a training record and what it declares, never the equation."""
