"""From tile scores to the quantity that a report states."""
