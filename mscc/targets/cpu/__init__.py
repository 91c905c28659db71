"""The CPU target: vector loops, a thread pool and a blocked GEMM."""
