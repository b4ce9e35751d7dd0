"""What every event file holds, whatever its format: accepted events with their resonances and weights."""
