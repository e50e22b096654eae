"""The review server, and in static/ its page."""
