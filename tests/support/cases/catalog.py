"""All the cases, gathered from their subjects."""

from support.cases import arithmetic, arrays, detection, linalg, neural, signals, sparse, spatial

# The tests compile each of these to native code.
CORE = arithmetic.CORE + arrays.CORE + linalg.CORE + neural.CORE + spatial.CORE
# These run staged in the IR's interpreter, and are compiled only if MSCC_TEST_ALL_CASES is set.
EXTENDED = arithmetic.CASES + arrays.CASES + spatial.CASES + linalg.CASES + neural.CASES + detection.CASES
EXTENDED += signals.CASES + sparse.CASES
