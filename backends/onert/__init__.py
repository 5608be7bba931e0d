"""Samsung ONE's runtime: the `onert` target."""
