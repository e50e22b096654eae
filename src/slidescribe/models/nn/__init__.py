"""What recipes are built from."""
