"""The public functions and `Project`. They validate arguments and call the lower layers."""
