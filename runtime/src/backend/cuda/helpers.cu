// The back end's own kernels. Each follows the protocol of a generated kernel: it waits for the
// launch before it, then obeys its guard.

extern "C" __device__ void cudaGraphSetConditional(u64 handle, u32 value);

struct Guard {
    const u32* flag;
    u32* latch;
};

__device__ u64 first_index() { return blockIdx.x * (u64)blockDim.x + threadIdx.x; }
__device__ u64 thread_count() { return gridDim.x * (u64)blockDim.x; }

__device__ bool is_live(Guard guard) {
    GP_PROLOGUE(gridDim.x)
    if (!guard.flag) return true;
    u32 live = *(const volatile u32*)guard.flag;
    if (guard.latch && first_index() == 0) *guard.latch = live;
    return live != 0;
}

#ifdef CONDITIONS

// Sets a conditional node's value, before the node or at the end of a round of its loop.
//
// A loop also stops if it has failed or its input is spoiled, which may leave its flag set for ever.
// When it ends it writes one more than its number of trips to `counter`, unless that is null. Half of
// the last round is taken to have been live. Before the node, `trips_in_round` is zero.
extern "C" __global__ void decide(
    u64 handle, const u32* flag, Reporter reporter, u64 trips_in_round, u64* counter) {
    GP_PROLOGUE(gridDim.x)
    StreamCell* cell = reporter.cell;
    bool is_set = *(const volatile u32*)flag != 0, has_failed = reporter.has_failed();
    u32 rounds = trips_in_round ? cell->rounds + 1 : 0, to_question = cell->rounds_to_question + 1;
    bool asks = trips_in_round && to_question % 32 == 0;
    bool goes_on = is_set && !has_failed && !(asks && reporter.is_doomed());
    cudaGraphSetConditional(handle, goes_on);
    cell->rounds = rounds;
    if (trips_in_round) cell->rounds_to_question = to_question;
    if (!goes_on && counter) *counter = rounds * trips_in_round - trips_in_round / 2 + 1;
}

extern "C" __global__ void latch(Guard guard) { is_live(guard); }

#else

// Gives each of `bytes` bytes the byte of the pattern that its address selects, modulo 16.
__device__ void fill_dense(char* to, u64 bytes, u64 low, u64 high) {
    u64 skipped = (u64)to % 16, end = skipped + bytes;
    char* start = to - skipped;
    for (u64 at = first_index() * 16; at < end; at += thread_count() * 16) {
        if (at >= skipped && at + 16 <= end) {
            *(ulonglong2*)(start + at) = make_ulonglong2(low, high);
            continue;
        }
        for (u32 k = 0; k < 16; k++)
            if (at + k >= skipped && at + k < end) start[at + k] = (k < 8 ? low : high) >> k % 8 * 8;
    }
}

// Writes the first `width` bytes of a pattern at `count` places that are `pitch` apart. With no
// pitch it is a dense fill of `count` bytes.
extern "C" __global__ void fill(
    char* to, u64 count, u64 pitch, u64 width, u64 low, u64 high, Guard guard) {
    // Most short fills clear a counter. Their arithmetic is done before the wait, where it costs nothing.
    if (pitch == 0 && count == 4 && (u64)to % 4 == 0) {
        u32 word = ((u64)to % 16 < 8 ? low : high) >> (u64)to % 8 * 8;
        if (is_live(guard)) *(u32*)to = word;
        return;
    }
    if (!is_live(guard)) return;
    if (pitch == 0) return fill_dense(to, count, low, high);
    u64 alignment = (u64)to | pitch | width;
    for (u64 i = first_index(); i < count; i += thread_count()) {
        char* place = to + i * pitch;
        if (alignment % 16 == 0) {
            *(ulonglong2*)place = make_ulonglong2(low, high);
        } else if (alignment % 4 == 0) {
            for (u32 k = 0; k < width; k += 4) *(u32*)(place + k) = (k < 8 ? low : high) >> k % 8 * 8;
        } else {
            for (u32 k = 0; k < width; k++) place[k] = (k < 8 ? low : high) >> k % 8 * 8;
        }
    }
}

template <class Unit>
__device__ void copy_as(char* to, const char* from, u64 width, u64 height, u64 to_pitch, u64 from_pitch) {
    u64 columns = width / sizeof(Unit);
    for (u64 i = first_index(); i < columns * height; i += thread_count()) {
        u64 row = height == 1 ? 0 : i / columns;
        u64 column = i - row * columns;
        ((Unit*)(to + row * to_pitch))[column] = ((const Unit*)(from + row * from_pitch))[column];
    }
}

// Copies rows in units of 16, 4 or 1 bytes, which divide every address and size.
extern "C" __global__ void copy(
    char* to, const char* from, u64 width, u64 height, u64 to_pitch, u64 from_pitch, u64 unit, Guard guard) {
    // Most copies are one short row. Their arithmetic is done before the wait, where it costs nothing.
    u64 offset = first_index() * 16;
    if (unit == 16 && height == 1 && width <= thread_count() * 16 && !guard.flag) {
        GP_PROLOGUE(gridDim.x)
        if (offset < width) *(ulonglong2*)(to + offset) = *(const ulonglong2*)(from + offset);
        return;
    }
    if (!is_live(guard)) return;
    if (unit == 16) {
        copy_as<ulonglong2>(to, from, width, height, to_pitch, from_pitch);
    } else if (unit == 4) {
        copy_as<u32>(to, from, width, height, to_pitch, from_pitch);
    } else {
        copy_as<char>(to, from, width, height, to_pitch, from_pitch);
    }
}

// Tells the host that the launches before it have finished. The fence makes their writes reach it first.
extern "C" __global__ void set_signal(volatile u64* flag) {
    GP_WAIT();
    __threadfence_system();
    *flag = 1;
}

#endif
