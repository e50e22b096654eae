"""One module for each family of slide formats."""
