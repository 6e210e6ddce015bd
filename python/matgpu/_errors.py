"""The exceptions and the warning that are matgpu's own."""


class MatError(Exception):
    """A file is damaged, is no MAT-file, or is beyond what matgpu can load."""

    __module__ = "matgpu"


class CudaError(MatError, RuntimeError):
    """There is no usable GPU, or CUDA failed."""

    __module__ = "matgpu"


class MatWarning(UserWarning):
    """A file has an oddity that lost no data."""

    __module__ = "matgpu"


class LimitError(MatError):
    """A value is beyond what its format holds, or a file beyond what matgpu will load."""
