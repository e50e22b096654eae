"""From a hospital's text to typed reports, in stages. pipeline.py puts them together."""
