from glob import glob

from setuptools import find_packages, setup

SHARE = "share/pidnet_ros"
OPENVINO = ["openvino>=2024.4", "onnx>=1.14"]
# A Jetson has builds of its own, which PyPI's must not replace.
NOT_JETSON = "'tegra' not in platform_release"
TRAIN = ["flask>=2.2", "huggingface_hub", "tensorboard", "transformers>=4.45", "waitress>=2.1"]
TRAINING_PACKAGES = [
    "pidnet_training",
    *(f"pidnet_training.{name}" for name in find_packages("training")),
]

setup(
    name="pidnet_ros",
    version="0.3.0",
    description="Real-time semantic segmentation for ROS 2 with PIDNet",
    license="Apache-2.0 AND CC-BY-NC-4.0",  # the code, and the packaged weights
    maintainer="The pidnet_ros maintainers",
    maintainer_email="maintainers@pidnet-ros.example",
    python_requires=">=3.10",
    packages=[*find_packages(include=["pidnet_ros", "pidnet_ros.*"]), *TRAINING_PACKAGES],
    package_dir={"pidnet_training": "training"},
    package_data={
        "pidnet_ros": ["py.typed", "weights/*", "evaluation/bags/*.html"],
        "pidnet_training.labelling": ["static/*"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pidnet_ros"]),
        (SHARE, ["package.xml"]),
        # With colcon.pkg, this lets `pidnet` run by name once the workspace is sourced.
        (f"{SHARE}/hook", ["resource/commands_on_path.dsv"]),
        (f"{SHARE}/launch", glob("launch/*.launch.py")),
        (f"{SHARE}/config", glob("config/*.*")),
        (f"{SHARE}/config/recipes", glob("config/recipes/*.yaml")),
    ],
    install_requires=[
        "av>=16",
        "jinja2>=3",
        "mcap>=1.1",
        "msgspec>=0.18.5",
        "numba>=0.56,!=0.58.0",  # 0.58.0 installs beside NumPy 1.21, and then refuses it
        "numpy>=1.21",
        "numpy<2; 'tegra' in platform_release",
        f"opencv-python-headless>=4.5; {NOT_JETSON}",
        "pillow>=10",
        "pyyaml>=5.4",
        "rosbags>=0.11.11",
        "safetensors>=0.4",
        "simplejpeg>=1.7",
        f"torch>=2.3; {NOT_JETSON}",
        "tqdm",
    ],
    extras_require={
        "openvino": OPENVINO,
        "onnx": ["onnx>=1.14", "onnxruntime"],
        "train": TRAIN,
        "test": [
            *OPENVINO,
            *TRAIN,
            "hypothesis",
            "onnxruntime",
            "playwright",
            "pytest",
            "scikit-learn",
            "cityscapesscripts",
        ],
    },
    entry_points={
        "console_scripts": [
            "pidnet = pidnet_ros.cli.__main__:main",
            "pidnet-train = pidnet_training.__main__:main",
            "pidnet-label = pidnet_training.labelling.__main__:main",
            "pidnet_watchdog = pidnet_ros.node.watchdog:main",
            "pidnet_node = pidnet_ros.node.__main__:main",
            "pidnet_projector = pidnet_ros.node.projector.__main__:main",
        ]
    },
    zip_safe=False,
)
