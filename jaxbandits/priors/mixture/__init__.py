"""A network from an item's features to a mixture: the default for items."""
