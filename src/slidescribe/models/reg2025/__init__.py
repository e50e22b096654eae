"""Parts for recipes that write a report token by token."""
