"""From a frame to its masks."""
