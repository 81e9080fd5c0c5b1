# Takes the thumbs that thumb.py sends.
criteria:
  thumbs: {metric: external, threshold: 1}
