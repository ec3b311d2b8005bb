"""What a packed track shows: a summary in the terminal, and an HTML page."""
