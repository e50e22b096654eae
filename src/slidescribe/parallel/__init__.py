"""Per-slide jobs in processes that may crash or hang, here or on a cluster."""
