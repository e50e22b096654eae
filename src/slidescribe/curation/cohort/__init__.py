"""The bookkeeping, in order: intake, work, selection, placing, publishing. The ledger remembers it between runs."""
