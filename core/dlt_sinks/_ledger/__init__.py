"""What was delivered, what was about to be, and what was refused."""
