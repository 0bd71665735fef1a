"""MKE's network, its pre-training, and the frozen models around it."""
