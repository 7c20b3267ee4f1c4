"""The lifecycle node: it wires the camera, the worker and the outputs together."""

import logging
import platform
from dataclasses import asdict, replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter

from pidnet_ros.errors import InputError, PidnetError
from pidnet_ros.inference.segmenter import Segmenter
from pidnet_ros.node.camera_input import CameraInput
from pidnet_ros.node.outputs import Outputs
from pidnet_ros.node.parameters import PARAMETER_RULES, Parameters
from pidnet_ros.node.ros_logging import RosLogHandler
from pidnet_ros.node.statistics import Level, Statistics
from pidnet_ros.node.worker import Worker

logger = logging.getLogger(__name__)
package_logger = logging.getLogger("pidnet_ros")


class SegmentationNode(LifecycleNode):
    """Configuring loads the model and makes the publishers. Activating subscribes to the camera."""

    def __init__(self) -> None:
        super().__init__("pidnet")
        self._segmenter: Segmenter | None = None
        self._outputs: Outputs | None = None
        self._worker: Worker | None = None
        self._camera: CameraInput | None = None
        self._statistics = Statistics()
        self._configure_error = ""
        self._log_handler = RosLogHandler(self)

        self._settings = self._declare_settings()
        self.add_on_set_parameters_callback(self._change_settings)
        package_logger.addHandler(self._log_handler)
        package_logger.setLevel(logging.INFO)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 1)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stand still
        self.create_timer(1.0, self._publish_diagnostics, clock=steady)

    def autostart(self) -> None:
        if not self._settings.autostart:
            return
        if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
            raise PidnetError(self._configure_error)
        if self.trigger_activate() != TransitionCallbackReturn.SUCCESS:
            raise PidnetError("the node could not be activated; the log says why")

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            self._segmenter = self._settings.open_segmenter()
            self._outputs = Outputs(self, self._segmenter.model.info.labels)
        except Exception as error:  # rclpy would swallow it
            expected = isinstance(error, PidnetError)
            self._configure_error = str(error) if expected else repr(error)
            logger.error("Cannot configure: %s", self._configure_error, exc_info=not expected)
            self._release()
            return TransitionCallbackReturn.FAILURE
        self._configure_error = ""
        self._statistics = Statistics()
        classes = ", ".join(self._segmenter.class_names)
        logger.info("Loaded %s, with the classes %s", self._segmenter.model.name, classes)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        assert self._segmenter is not None
        assert self._outputs is not None
        settings = self._settings
        try:
            worker = Worker(
                self._segmenter, self._outputs, self._statistics, settings.overlay_alpha
            )
            self._worker = worker
            self._camera = CameraInput(self, settings.image_transport, worker.offer)
        except Exception:  # rclpy would swallow it
            logger.exception("Cannot activate")
            self._stop()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        self._stop()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self._release()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def on_error(self, state: Any) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        self._release()
        package_logger.removeHandler(self._log_handler)
        super().destroy_node()

    def _stop(self) -> None:
        if self._camera:
            self._camera.close()
        if self._worker:
            self._worker.stop()
        self._camera = self._worker = None

    def _release(self) -> None:
        self._stop()
        if self._outputs:
            self._outputs.close()
        if self._segmenter:
            self._segmenter.close()
        self._outputs = self._segmenter = None

    def _declare_settings(self) -> Parameters:
        values = {}
        for name, default in asdict(Parameters()).items():
            rules = PARAMETER_RULES[name]
            # `Parameters` checks the types, and takes `1` where ROS would insist on `1.0`.
            descriptor = ParameterDescriptor(description=rules["description"], dynamic_typing=True)
            if "choices" in rules:
                descriptor.additional_constraints = f"One of {', '.join(rules['choices'])}"
            if "limits" in rules:
                descriptor.additional_constraints = "From {} to {}".format(*rules["limits"])
            values[name] = self.declare_parameter(name, default, descriptor).value
        return Parameters(**values)

    def _change_settings(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {p.name: p.value for p in parameters if p.name in PARAMETER_RULES}
        try:
            settings = replace(self._settings, **changes)
            for name, value in changes.items():
                changed = value != getattr(self._settings, name)
                if changed and self._segmenter and not PARAMETER_RULES[name].get("live"):
                    raise InputError(f"deactivate and clean up the node before changing {name}")
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._settings = settings
        if self._segmenter:
            self._segmenter.boundary_threshold = settings.boundary_threshold or None
        if self._worker:
            self._worker.overlay_alpha = settings.overlay_alpha
        return SetParametersResult(successful=True)

    def _health(self) -> tuple[Level, str]:
        if self._configure_error:
            return "ERROR", self._configure_error
        if self._segmenter is None or self._camera is None:
            return "WARN", "Inactive" if self._segmenter else "Not configured"
        level, message = self._statistics.health(self._camera.topic)
        if level == "OK" and self._segmenter.warning:
            return "WARN", self._segmenter.warning
        return level, message

    def _publish_diagnostics(self) -> None:
        values = self._statistics.values()
        if segmenter := self._segmenter:
            values = {
                "model": segmenter.model.name,
                "model_hash": segmenter.model.digest,
                "backend": segmenter.backend,
                "device": segmenter.device,
                "precision": segmenter.precision,
                "classes": ", ".join(segmenter.class_names),
            } | values
        level, message = self._health()
        status = DiagnosticStatus(
            level=getattr(DiagnosticStatus, level),
            name=f"{self.get_fully_qualified_name().lstrip('/')}: segmentation",
            message=message,
            hardware_id=platform.node(),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        diagnostics = DiagnosticArray(status=[status])
        diagnostics.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(diagnostics)
