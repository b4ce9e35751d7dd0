"""MadEvent's clustered scale, the merging of jet multiplicities, and the veto of `$`."""
