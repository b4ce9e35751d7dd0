"""What a beam particle is made of: parton densities, the running strong coupling, and their variations."""
