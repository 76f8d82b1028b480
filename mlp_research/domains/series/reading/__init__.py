"""From a table with times to series on a regular clock."""
