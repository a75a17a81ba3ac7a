"""Which structures are the same crystal, or nearly: the search under the leak flags, `leakage` and `dedup`."""
