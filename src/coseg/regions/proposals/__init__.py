"""Three sources of region proposals that share the `Source` protocol."""
