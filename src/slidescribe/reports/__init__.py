"""The report language: typed reports, the vocabulary, parsing, rendering and grading rules."""
