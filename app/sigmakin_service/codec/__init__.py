"""Arrow IPC bodies to NumPy columns and back, shared by the server and the client."""

MEDIA_TYPE = "application/vnd.apache.arrow.stream"
BRIDGE_KEY = b"sigmakin.bridge"  # schema metadata of a request: the bridge's creation JSON
SCREEN_KEY = b"sigmakin.screen"  # likewise, the screen's JSON
POINTS_KEY = b"sigmakin.points"  # likewise, the points of a scan
SUMMARY_KEY = b"sigmakin.summary"  # schema metadata of a reply: a sample's summary
PARAMETERS_KEY = b"sigmakin.parameters"  # likewise, a result's `names`, `powers` and `warnings`
