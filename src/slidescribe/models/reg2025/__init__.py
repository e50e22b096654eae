"""The REG 2025 teams' methods, a file each, and the baselines."""
