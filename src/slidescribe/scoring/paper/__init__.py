"""The tables and figures of a paper's results section, and one page that shows them."""
