"""The back end for NVIDIA GPUs: CUDA source, compiled at run time and launched through CuPy."""
