// How a thread starts, and how it ends if it faults.

// The back end defines these where a launch can start while the one before it is running.
#ifndef GP_WAIT
#define GP_YIELD(blocks)
#define GP_WAIT()
#endif
#ifndef GPU_PIPELINE_HOISTS
#define GPU_PIPELINE_HOISTS 0
#endif
// Whether a thread puts off its wait for that launch: see `hoist.rs`.
constexpr bool WAITS_LATE = SETTLES && !COUNTED && GPU_PIPELINE_HOISTS;

FN u64 launched_blocks() { return FLAT ? gridDim.x : u64(gridDim.z * gridDim.y) * gridDim.x; }

// In a graph a kernel lets the next be placed at once. On a stream it does so only when its own turn has
// come, so that no more than one waits: see `backend/cuda/early.rs`.
FN bool is_in_graph(const Control& control) { return control.reporter.origin; }

// Waits for the launch before this one, and then reads this one's guard.
FN u32 await_turn(const Context& cx) {
    GP_WAIT();
    if (!is_in_graph(cx.control)) GP_YIELD(launched_blocks());
    return UNGUARDED || !cx.control.guard ? 1 : *cx.control.guard;
}

// Latches the guard's value, and tells whether it lets the launch run.
FN bool obey_guard(const Context& cx, u32 live) {
    if (!UNGUARDED && cx.control.latch && thread_index(cx) == 0) *cx.control.latch = live;
    return live;
}

// How far a thread that waits late has got.
struct Turn {
    u32 settled;  // A bit for each buffer that it may load from. The top one is for effects.
    u32 live;
};
constexpr u32 ALL_BUFFERS = ~0u >> 1;

FN Turn turn_at_first(const Context& cx) { return {WAITS_LATE && BLOCK_X ? cx.control.quiet : 0, 1}; }

// Awaits the thread's turn, unless all that it `needs` is settled.
FN void settle(const Context& cx, Turn& turn, u32 needs = ~0u) {
    if (!WAITS_LATE || (turn.settled & needs) == needs) return;
    constexpr bool OBEYS_LATE = !UNGUARDED && !BLOCK_X;
    if (!OBEYS_LATE || !turn.settled) turn.live = await_turn(cx);
    turn.settled = OBEYS_LATE ? needs : ~0u;
    if (turn.settled != ALL_BUFFERS && !obey_guard(cx, turn.live)) exit_thread();
}

// Every check that fails jumps to one place at the end of the kernel, which reports it. A call in place
// of that jump would cost each load of a healthy thread two more instructions.
struct Failure { u32 head; u64 a, b; };
FN Failure failure_at(u32 site, Cause cause, u64 a = 0, u64 b = 0) { return {site << 8 | cause, a, b}; }
#define FAIL(...) { failure = failure_at(__VA_ARGS__); goto failed; }

// A trap would poison the CUDA context. A thread that has exited counts as having arrived at every
// barrier, so the rest of its block goes on.
[[noreturn]] FN void report(const Context& cx, Failure failure) {
    const Reporter& reporter = cx.control.reporter;
    if (reporter.mark_failed()) reporter.post(u64(cx.control.kernel) << 32 | failure.head, failure.a, failure.b);
    exit_thread();
}

// Ends a loop of a launch that has failed, or whose input an earlier launch has spoiled. Only the host
// knows of the earlier ones, so it is asked seldom, and by one thread.
FN void watch(const Context& cx, u32& trips) {
    if (++trips % 4096 != 0) return;
    if (WAITS_LATE) GP_WAIT();
    const Reporter& reporter = cx.control.reporter;
    if (reporter.has_failed()) exit_thread();
    if (trips % (1 << 18) != 0) return;
    bool is_first = atomicExch(&reporter.cell->trips_at_question, trips) != trips;
    if (is_first && reporter.is_doomed()) exit_thread();
}

template <class Body> FN void launch(const Control& control, Body body) {
    if (is_in_graph(control)) GP_YIELD(launched_blocks());
    Context cx{control};
    cx.block = (FLAT ? 0 : u64(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x) + blockIdx.x;
    if (!WAITS_LATE && !obey_guard(cx, await_turn(cx))) return;
    u64 size = block_size(cx);
    if constexpr (COUNTED) {
        u64 count = *control.count;
        count = __umul64hi(count, control.times) ? control.cap
                                                 : min(count * control.times, control.cap);
        cx.blocks = count / size + (count % size != 0);
        cx.threads = COLLECTIVE ? cx.blocks * size : count;
        for (; cx.block < cx.blocks; cx.block += gridDim.x) {
            if (COLLECTIVE || thread_index(cx) < count) body(cx);
            // The next virtual block reuses this one's shared memory.
            if (SHARES_MEMORY) __syncthreads();
        }
    } else {
        cx.blocks = launched_blocks();
        cx.threads = cx.blocks * size;
        body(cx);
    }
}
