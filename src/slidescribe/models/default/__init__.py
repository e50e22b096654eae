"""Parts for recipes that predict a report's fields."""
