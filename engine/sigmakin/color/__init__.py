"""SU(3) algebra: colour flows, the colour basis of a current, and the colour matrix."""
