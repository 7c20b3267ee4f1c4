"""Training for PIDNet. It imports pidnet_ros, never the other way round."""
