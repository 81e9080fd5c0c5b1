"""The parts of the `groundedness` screen."""
