"""Rates one answer: python thumb.py TRACE_ID up|down [COMMENT]. The config needs `thumbs`, as in thumbs.yaml."""

import os
import sys

import httpx

trace_id, thumb, *words = sys.argv[1:]
score = {"trace_id": trace_id, "name": "thumbs", "value": {"up": 1, "down": 0}[thumb], "comment": " ".join(words)}
httpx.post(os.environ.get("HARNEST_URL", "http://localhost:4318") + "/v1/scores", json=score).raise_for_status()
