"""Events made on the device: phase space, cuts and importance sampling."""
