"""What the console shows, as plain data. The pages and the API are two renderings of it."""
