"""Layers, decoding, language models and the training loop, for any recipe to use."""
