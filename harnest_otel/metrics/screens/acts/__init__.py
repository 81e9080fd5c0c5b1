"""What an agent does through its tools, and who asked for it."""
