"""Golden tests: what each release stored, and the names that its users' scripts depend on."""
