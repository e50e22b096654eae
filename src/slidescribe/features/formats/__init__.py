"""One module a layout of feature files. Each turns a path into a FeatureFile."""
