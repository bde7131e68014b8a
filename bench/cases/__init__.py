"""One module for each group of cases. All of them are found by name."""
