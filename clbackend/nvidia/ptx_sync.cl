// What work-groups that wait for each other need from the device, in PTX.

INLINE uint load_acquire(global const int *counter) {
  uint value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

INLINE void add_release(global int *counter, int amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

INLINE ulong load_relaxed(global const ulong *word) {
  ulong value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

INLINE void store_relaxed(global ulong *word, ulong value) { asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory"); }

INLINE void note_time(global ulong *latest) {
  asm volatile("{ .reg .u64 now; mov.u64 now, %%globaltimer; red.global.max.u64 [%0], now; }" ::"l"(latest) : "memory");
}

INLINE uint opaque_zero(local const void *pointer) {
  uint zero;
  asm("shr.u32 %0, %1, 24;" : "=r"(zero) : "r"((uint)(size_t)pointer));
  return zero;
}

INLINE void barrier_of_first(int count) { asm volatile("bar.sync 1, %0;" ::"r"(count) : "memory"); }

INLINE void take_turns() {}
