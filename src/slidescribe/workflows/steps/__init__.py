"""Steps that commands share, or that would crowd one."""
