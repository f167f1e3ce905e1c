// One addition to a kernel's counter for a whole block. `gather.rs` says when that is right.
//
// The first thread to come waits a moment for others, and then adds all of their amounts. Each gets the
// value that it would have if they had added one after another. A thread that comes too late adds its
// own. No thread waits for one that may never come, so this needs no barrier but that at the start.

#if GPU_PIPELINE_GATHERS

// The amounts of a whole block stay below `CLOSED`.
constexpr u32 LARGEST_GATHERED = 1 << 20, CLOSED = 1u << 31;
constexpr u32 GATHERING_NANOSECONDS = 50;

__shared__ u32 gathered;
// Zero, until it has the counter's old value and a one above that.
__shared__ volatile u64 gathered_start;

FN void open_gathering() {
    if (threadIdx.x == 0) gathered = 0, gathered_start = 0;
    __syncthreads();
}

template <class T> FN T add_to_counter(T* counter, T amount) {
    bool is_small = amount > 0 && amount <= LARGEST_GATHERED;
    u32 before = is_small ? atomicAdd(&gathered, u32(amount)) : CLOSED;
    if (before >= CLOSED) return atomic_add(counter, amount);
    if (before == 0) {
        __nanosleep(GATHERING_NANOSECONDS);
        gathered_start = 1ull << 32 | atomicAdd(as_bits(counter), atomicOr(&gathered, CLOSED));
    }
    while (!gathered_start) __nanosleep(20);
    return T(u32(gathered_start) + before);
}

#else

FN void open_gathering() {}
template <class T> FN T add_to_counter(T* counter, T amount) { return atomic_add(counter, amount); }

#endif
