"""`lfsr bench`: time networks side by side, and the stages around them."""
