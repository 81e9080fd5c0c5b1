"""One file for each way of writing GenAI spans."""
