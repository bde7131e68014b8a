"""What each API does beyond the standard methods of support.google.store."""
