"""What is kept of each invocation, and the ways to find and erase it."""
