#include "step.h"

namespace demo {
template <class T> __global__ void shift(const T* x, T* y, float3 extra, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + STEP * SCALE + extra.z;
}
}
