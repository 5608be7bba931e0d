"""The built-in runtime, with NEON and OpenCL backends. It shares no shape rule or arithmetic with the oracles."""
