"""Event outputs other than LHE: Parquet tables and plots."""
