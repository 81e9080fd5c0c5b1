"""The web pages and the JSON API. `entrance` is the way in."""
