// Lets the next launch be placed on the device, then waits until the last has finished and its
// writes are visible. Every thread waits, before any access and on every path, so no launch can
// finish before an earlier one, and the order stays transitive.
#if __CUDA_ARCH__ < 900
#define GP_PROLOGUE
#else
#define GP_PROLOGUE                                     \
    asm volatile("griddepcontrol.launch_dependents;");  \
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif

