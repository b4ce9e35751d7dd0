"""Tree-level widths and decay tables, evaluated with NumPy so that no back end or kernel is involved."""
