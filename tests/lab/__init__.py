"""Virtual phones on the real adbd. docs/lab.md is the manual."""


class LabUnavailable(Exception):
    """This machine cannot run the lab, or cannot get one of its tools. The message says why."""
