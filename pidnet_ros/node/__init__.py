"""The ROS 2 node and the demo. This is the only package that imports rclpy."""
