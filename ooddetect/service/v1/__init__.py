"""Generated from proto/ooddetect/v1 by scripts/generate_proto.py."""
