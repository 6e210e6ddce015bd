"""What matgpu asks of PyTorch and CuPy, if the program has imported them."""

import sys


def release_caches(ordinal: int) -> None:
    """Free the device memory that their allocators keep unused."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if cupy:
        with cupy.cuda.Device(ordinal):
            cupy.get_default_memory_pool().free_all_blocks()
