"""`pidnet_node`, and `python -m pidnet_ros.node`."""

import sys

from pidnet_ros.errors import PidnetError
from pidnet_ros.node.environment import require_ros


def main() -> int:
    try:
        require_ros()
        from pidnet_ros.node.process import ros_process, spin
        from pidnet_ros.node.segmentation_node import SegmentationNode

        with ros_process():
            node = SegmentationNode()
            try:
                node.autostart()
                spin(node)
            finally:
                node.destroy_node()
    except PidnetError as error:
        print(f"pidnet_node: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
