"""Indoor scene parsing: labeled parts, their relations, and an approximate layout."""
