"""Refuses an integral that is infinite within its cuts."""
