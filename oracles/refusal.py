"""What an oracle raises when its framework turns a graph down. Any other exception is a fault of nnconform's."""


class Refused(Exception):
    pass
