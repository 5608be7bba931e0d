"""Writing and reading TFLite models."""
