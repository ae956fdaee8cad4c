"""Load and faults, all at once, on one daemon. `make soak` runs it whole, and test_soak.py a small form."""
