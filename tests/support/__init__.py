"""Real servers, the walpost binary and other tools for the end-to-end tests."""
