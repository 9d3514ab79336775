"""Tables, the work ledger and its queries."""
