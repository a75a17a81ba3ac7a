"""Generate the Python code for proto/: `python scripts/generate_proto.py [OUTPUT_ROOT]`."""

import sys
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "ooddetect/service/v1"


def generate(root: Path) -> None:
    # protoc derives Python imports from a file's path, so the source is mapped to where the code will live.
    source = f"--proto_path={PACKAGE}={ROOT / 'proto/ooddetect/v1'}"
    outputs = [f"--{kind}_out={root}" for kind in ("python", "pyi", "grpc_python")]
    if protoc.main(["protoc", source, *outputs, f"{PACKAGE}/scoring.proto"]):
        sys.exit("protoc failed.")
    stub = root / PACKAGE / "scoring_pb2_grpc.py"
    stub.write_text("# mypy: ignore-errors\n" + stub.read_text())


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)
