"""The sigmakin service, its client and its command line."""
