"""What replicas must agree on: leases, spending and sampling rates."""
