"""Types, errors and utilities that every other package uses."""
