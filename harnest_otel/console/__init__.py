"""The web pages and the JSON API. Every request passes through `middleware` first."""
