"""Tools about plugins themselves."""
