"""Studies: grids of training runs, with their tables and plots."""
