"""CUDA code, compiled by NVRTC and launched through CuPy. Only `device` needs a GPU."""
