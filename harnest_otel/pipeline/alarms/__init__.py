"""Feeds results to drift detection, and stores the incidents that it raises."""
