"""Models: recipes, the parts that they share, and the training, calibration and drafting around them."""
