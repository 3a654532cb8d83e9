"""The full posterior. Nothing else imports PyMC or ArviZ, and nothing imports this until asked."""
