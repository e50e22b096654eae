"""Recipes, and the training, calibration, storage and drafting that they share."""
