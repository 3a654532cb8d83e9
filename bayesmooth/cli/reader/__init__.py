"""Read the wanted columns from a file, as people really save one."""
