"""The default recipe: attention MIL, an autoregressive decoder of fields, and tile proportions."""
