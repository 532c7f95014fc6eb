"""From files to tables, and from their features and text to arrays."""
