"""Arrow IPC bodies to NumPy columns and back, shared by the server and the client."""

MEDIA_TYPE = "application/vnd.apache.arrow.stream"
BRIDGE_KEY = b"sigmakin.bridge"  # schema metadata of a request: the bridge's creation JSON
SCREEN_KEY = b"sigmakin.screen"  # likewise, the screen's JSON
SUMMARY_KEY = b"sigmakin.summary"  # schema metadata of a reply
