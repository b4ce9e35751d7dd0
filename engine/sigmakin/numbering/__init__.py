"""The tables that callers index: MadGraph's helicities, colour flows and channels, or their own."""
