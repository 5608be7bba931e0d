"""The runtimes under test, one folder for each, and the code that they share to start a worker and talk to it."""
