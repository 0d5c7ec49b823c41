// What work-groups that wait for each other need from the device, for a single work-group with no clock.

INLINE uint load_acquire(global const int *counter) { return *(volatile global const int *)counter; }
INLINE void add_release(global int *counter, int amount) { atomic_add(counter, amount); }
INLINE ulong load_relaxed(global const ulong *word) { return *(volatile global const ulong *)word; }
INLINE void store_relaxed(global ulong *word, ulong value) { *(volatile global ulong *)word = value; }
INLINE void note_time(global ulong *latest) {}
INLINE uint opaque_zero(local const void *pointer) { return 0; }

// A CPU runs work-items one after another, so the one that reports progress must have its turn before any waits for it.
INLINE void take_turns() { barrier(CLK_GLOBAL_MEM_FENCE); }
