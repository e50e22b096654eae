"""Tile features: the encoders that make them, and the files that hold them."""
