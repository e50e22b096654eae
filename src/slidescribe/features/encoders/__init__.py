"""The encoders as rows of data, their weights, and the runtimes that run them."""
