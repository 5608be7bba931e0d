"""A run's result as terminal text, JSON, JUnit, HTML, Markdown and repro scripts."""
