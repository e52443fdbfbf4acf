"""All SQL, with one class for each group of tables."""
