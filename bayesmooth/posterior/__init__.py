"""A fitted curve with its uncertainty, at whatever places are asked for."""
