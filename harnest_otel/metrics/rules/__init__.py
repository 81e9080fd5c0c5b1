"""Rules in plain words, which one call to the judge checks together."""
