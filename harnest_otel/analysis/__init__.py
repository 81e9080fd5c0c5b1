"""Pure calculations over records, whether those came from files or from the store."""
