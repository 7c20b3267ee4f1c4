"""Where frames and their truth come from. Nothing here needs ROS or torch."""
