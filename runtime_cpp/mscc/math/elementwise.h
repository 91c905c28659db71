// Every operation that a fused loop can contain. Edge cases and accuracy are in docs/numerics.md.
#pragma once

#include "bfloat.h"
#include "composite.h"
#include "half.h"

#ifndef MSCC_CUDA
#include "erf.h"
#include "exp_log.h"
#include "trig.h"
#endif
