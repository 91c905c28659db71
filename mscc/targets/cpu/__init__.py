"""The CPU target uses vector loops, a thread pool and a blocked GEMM."""
