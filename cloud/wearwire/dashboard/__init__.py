"""A live web page over the store."""
