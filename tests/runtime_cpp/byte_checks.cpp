// Each kind of step for products of bytes agrees with a naive loop, on thin and wide shapes and on the extreme bytes.
#include <mscc/cpu/gemm/bytes.h>

#include <cstdio>
#include <vector>

using namespace mscc;

bool agrees(const matmul::Kernels<uint32_t>* kernels, int64_t m, int64_t n, int64_t k, bool transposed) {
  std::vector<int32_t> a(m * k), b(k * n), c(m * n);
  uint32_t state = m + n + k;
  const auto drawn = [&](uint32_t extreme) { return (state = state * 1664525 + 1013904223) >> 30 ? state ^ state >> 13 : extreme; };
  for (int32_t& word : a) word = drawn(0xffffffff);
  for (int32_t& word : b) word = drawn(0x80808080);
  Matmul<int32_t> product = {m, n, k, {a.data(), k, 1}, {b.data(), transposed ? 1 : n, transposed ? k : 1}};
  product.kernels = kernels;
  Memory scratch;
  if (!gemm(Threads{}, scratch, product, c.data())) return false;
  for (int64_t at = 0; at < m * n; ++at) {
    int32_t sum = 0;
    for (int64_t step = 0; step < 4 * k; ++step) {
      const int32_t left = a[at / n * k + step / 4], right = *matmul::corner(product.b, step / 4, at % n).data;
      sum += uint8_t(left >> step % 4 * 8) * int8_t(right >> step % 4 * 8);
    }
    if (sum != c[at]) return false;
  }
  return true;
}

int main() {
  const matmul::Kernels<uint32_t>* const kinds[] = {byte_kernels(), &matmul::kKernels<uint32_t, matmul::WidenedBytes>};
  for (const auto* kernels : kinds) {
    for (int m : {1, 2, 3, 4, 5, 6, 31}) {
      for (int n : {1, 17, 33, 49, 130}) {
        for (int k : {1, 7, 150}) {
          if (!agrees(kernels, m, n, k, false) || !agrees(kernels, m, n, k, true)) return std::printf("%d by %d by %d\n", m, k, n), 1;
        }
      }
    }
  }
  std::puts(kinds[0] == kinds[1] ? "widened" : "dots");
}
