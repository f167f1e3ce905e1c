// Attention for one new token, with a block for each head. It first adds the token to the cache.
//
// A row of the cache is a token's key and then its value. A head is one warp wide.
extern "C" __global__ void attend(const float* qkv, float* cache, float* mixed, unsigned position) {
    const unsigned WARPS = ATTEND_BLOCK / 32;
    __shared__ float query[32], weights[CONTEXT], sums[WARPS][32], totals[WARPS];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, head = blockIdx.x * 32;
    if (warp == 0) {
        query[lane] = qkv[head + lane];
        cache[position * 2 * WIDTH + head + lane] = qkv[WIDTH + head + lane];
        cache[position * 2 * WIDTH + WIDTH + head + lane] = qkv[2 * WIDTH + head + lane];
    }
    __syncthreads();
    for (unsigned past = threadIdx.x; past <= position; past += ATTEND_BLOCK) {
        const float4* key = (const float4*)(cache + past * 2 * WIDTH + head);
        float score = 0;
        for (unsigned i = 0; i < 8; i++) {
            const float4 k = key[i];
            const float* q = query + 4 * i;
            score += q[0] * k.x + q[1] * k.y + q[2] * k.z + q[3] * k.w;
        }
        // The inputs are normalised, so the scores are too small to overflow.
        weights[past] = expf(score * rsqrtf(32));
    }
    __syncthreads();
    float sum = 0, total = 0;
    for (unsigned past = warp; past <= position; past += WARPS) {
        sum += weights[past] * cache[past * 2 * WIDTH + WIDTH + head + lane];
        total += weights[past];
    }
    sums[warp][lane] = sum;
    if (lane == 0) totals[warp] = total;
    __syncthreads();
    if (warp == 0) {
        for (unsigned other = 1; other < WARPS; other++) {
            sum += sums[other][lane];
            total += totals[other];
        }
        mixed[head + lane] = sum / total;
    }
}
