// Every operation that a fused loop can contain. Edge cases and accuracy are in docs/numerics.md.
#pragma once

#ifdef MSCC_CUDA
#include "../cuda/math.h"
#else
#include "arithmetic.h"
#include "bfloat.h"
#include "erf.h"
#include "exp_log.h"
#include "half.h"
#include "logic.h"
#include "simd.h"
#include "trig.h"
#endif
