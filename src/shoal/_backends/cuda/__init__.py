"""NVIDIA GPUs: CUDA C++ through NVRTC, run by the driver."""
