"""Questions that the recording can answer by itself."""
