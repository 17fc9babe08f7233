"""Whole experiments, made of resumable tasks: the demo and studies."""
