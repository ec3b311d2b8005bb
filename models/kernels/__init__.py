"""Hand-written operators. Each has a plain twin in the tests, as its oracle."""
