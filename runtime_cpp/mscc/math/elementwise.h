// Every operation that a fused loop can contain. Edge cases and accuracy are in docs/numerics.md.
#pragma once

#include "composite.h"

#ifndef MSCC_CUDA
#include "bfloat.h"
#include "erf.h"
#include "exp_log.h"
#include "half.h"
#include "trig.h"
#endif
