// What a chain needs from the device, for a single work-group with no clock.

INLINE uint load_acquire(global const int *counter) { return *(volatile global const int *)counter; }
INLINE void add_release(global int *counter, int amount) { atomic_add(counter, amount); }
INLINE void note_time(global ulong *latest) {}
INLINE uint opaque_zero(local const void *pointer) { return 0; }
