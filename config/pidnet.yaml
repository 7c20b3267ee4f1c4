# The node's parameters at their defaults. Copy this file and pass it as params_file:=FILE.
/**:  # any node name, in any namespace
  ros__parameters:
    # default or fast, the packaged models for street scenes. Empty is default.
    # Or a model file of ours, or a checkpoint of the authors' or mmsegmentation's.
    model: ""

    # auto takes the fastest that works. A named one that cannot run is an error.
    backend: auto  # or tensorrt, torch, openvino
    # auto takes the fastest that costs at most 0.5 mIoU, and no class more than 2 points.
    precision: auto  # or fp32, fp16, bf16, int8
    # torch2trt needs that package, and TensorRT 8.6 or 10. It implies backend: tensorrt.
    tensorrt_builder: onnx

    # The network's input: smaller is faster. The masks always have the camera's size.
    # 0 and 0 keep the camera's aspect ratio, at the pixel count that the model was trained for.
    input_width: 0
    input_height: 0

    # compressed subscribes to <image>/compressed, for JPEG or PNG.
    image_transport: raw

    # What frames mean whose own encoding does not say, such as bgr8 for 8UC3. Empty refuses them.
    encoding: ""
    # How many bits 16-bit frames use, from 8 to 16. 0 takes the most that any has used so far.
    bit_depth: 0

    # Several cameras, such as [front, rear], share the model. Each reads NAME/image and writes
    # ~/NAME/labels and so on. [""] is one camera, on image.
    cameras: [""]

    # The probability above which a pixel is a boundary: higher gives thinner bands.
    # 0 is the model's own.
    boundary_threshold: 0.0
    # The opacity of the class colours in ~/overlay, from 0 to 1.
    overlay_alpha: 0.5

    # A blind frame gets no heartbeat and zero confidence. Its labels still go out.
    # Blank is black, white, or flat but for noise.
    detect_blank: true
    # Frozen is the same bytes for over a second. It is not checked under simulated time.
    detect_frozen: true

    # These are all off at 0 or empty.
    # A pixel less certain than this, from 0 to 1, gets the label 255, unknown.
    min_confidence: 0.0
    # An image that is white where the camera sees the robot's own body, which is then unknown.
    # {camera} in the path stands for the camera's name.
    body_mask: ""
    # The most masks a second, for each camera.
    max_rate: 0.0
    # A frame older than this many seconds, by its stamp, gets no mask; nor does one far in the
    # future. It needs true stamps.
    max_age: 0.0

    # Where compiled engines are kept. Empty is $XDG_CACHE_HOME/pidnet_ros, or ~/.cache/pidnet_ros.
    cache_dir: ""

    # false leaves the node unconfigured, for a lifecycle manager to start.
    autostart: true
