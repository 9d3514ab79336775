"""A stage turns a batch into outcomes. The runner does all else: claims, leases, retries and commits."""
