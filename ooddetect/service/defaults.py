"""The server's defaults, apart from it so that `--help` can show them without loading gRPC."""

ADDRESS = "127.0.0.1:50051"
QUEUE_STRUCTURES = 65_536
TIME_LIMIT_SECONDS = 30.0
GRACE_SECONDS = 25.0  # Kubernetes kills a pod 30 s after asking it to stop.
