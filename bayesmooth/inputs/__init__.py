"""Check, align and encode what users pass in. The only layer that validates data."""
