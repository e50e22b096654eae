"""Adapting a shared model to one laboratory, from a few dozen of its cases."""
