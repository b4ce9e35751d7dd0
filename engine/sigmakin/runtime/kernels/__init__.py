"""The kernels around the matrix element: validation, sorting, unweighting and selection."""
