// For work-groups whose items share out a loop, and meet after it.

#define SHARE(i, count) for (int i = ITEM; i < (count); i += LOCAL)

// A CPU's work-group is one item. With barriers, PoCL takes many minutes to compile such loops, or aborts.
#if LOCAL > 1
#define MEET(fence) barrier(fence)
#else
#define MEET(fence)
#endif
