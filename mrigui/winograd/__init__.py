"""Faster float32 convolutions on a CPU, by Winograd's method. The arithmetic is in `kernels.c`."""
