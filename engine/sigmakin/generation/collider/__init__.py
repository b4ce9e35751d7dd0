"""What a collider adds to a collision: beams and their densities, scales, and the laboratory frame."""
