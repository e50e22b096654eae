"""Report styles: how a laboratory lays out and words a report, as TOML files. docs/styles.md describes them."""
