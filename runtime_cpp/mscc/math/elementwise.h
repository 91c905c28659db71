// The operations that a fused loop can contain, but for special.h. Edge cases and accuracy are in docs/numerics.md.
#pragma once

#include "bfloat.h"
#include "composite.h"
#include "half.h"

#ifndef MSCC_SCALAR_MATH
#include "erf.h"
#include "hyperbolic.h"
#include "inverse_trig.h"
#include "trig.h"
#endif
