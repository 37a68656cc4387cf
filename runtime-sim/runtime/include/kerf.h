/* Marks for kerf's passes and simulator. Any C or C++ compiler accepts this file.
 *
 * kerf finds it by itself; for another compiler, add the output of `kerf runtime --cflags`. */

#ifndef KERF_H
#define KERF_H

/* Marks the next loop or parallel construct for the reduce pass, which then rewrites its sums whatever the
 * scope, and warns if it cannot. It goes before the statement, and before its OpenMP directive:
 *
 *     KERF_PRECISE_REDUCTION
 *     for (i = 0; i < n; i++) sum += a[i];
 */
#if defined(__clang__)
#define KERF_PRECISE_REDUCTION switch (__builtin_annotation(0, "kerf.precise_reduction")) default:
#else
#define KERF_PRECISE_REDUCTION
#endif

/* Stages. In the body of a loop, each marker begins a stage of a pipeline, for the stages pass to run beside the
 * others. Several iterations may be in a parallel stage at once. Without the pass the loop runs as it is written.
 *
 *     for (;;) {
 *       KERF_STAGE();
 *       if (!(n = fread(in, 1, sizeof in, stdin))) break;
 *       KERF_PARALLEL_STAGE();
 *       m = encode(out, in, n);
 *       KERF_STAGE();
 *       fwrite(out, 1, m, stdout);
 *     }
 */
#if defined(__clang__) && defined(__ELF__)
/* A call of this keeps the optimiser from copying a marker, as unrolling would, and from splitting its loop. */
static __inline__ __attribute__((__optnone__, __noduplicate__, __convergent__, __nothrow__, __unused__)) void
kerf_stage_pin(void) {
  __asm__ __volatile__("");
}
#define KERF_TEXT_(line) #line
#define KERF_MARKER_(kind, line) \
  __extension__({ kerf_stage_pin(); __asm__ __volatile__("# kerf." kind " " KERF_TEXT_(line) ::: "memory"); })
#define KERF_STAGE() KERF_MARKER_("stage", __LINE__)
#define KERF_PARALLEL_STAGE() KERF_MARKER_("parallel_stage", __LINE__)
#else
#define KERF_STAGE() ((void)0)
#define KERF_PARALLEL_STAGE() ((void)0)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Simulation. These marks do nothing in a native build.
 *
 * kerf_roi_begin() and kerf_roi_end() enclose the region of interest, whose figures are reported apart.
 * KERF_L1 and KERF_L3, before a global or static variable, say which memory of the cluster holds it. */
#if defined(__clang__) && defined(__ELF__)
#define kerf_roi_begin() __extension__({ __asm__ __volatile__("# kerf.roi.begin" ::: "memory"); })
#define kerf_roi_end() __extension__({ __asm__ __volatile__("# kerf.roi.end" ::: "memory"); })
#define KERF_L1 __attribute__((__annotate__("kerf.l1")))
#define KERF_L3 __attribute__((__annotate__("kerf.l3")))
#else
#define kerf_roi_begin() ((void)0)
#define kerf_roi_end() ((void)0)
#define KERF_L1
#define KERF_L3
#endif

/* Idempotent regions.
 *
 * KERF_NO_CHECKPOINT, on a function's declaration, keeps cuts out of it and out of what it calls.
 * KERF_PURE declares that a function which kerf cannot see only reads memory, so that a region may run through it. */
#if defined(__clang__)
#define KERF_NO_CHECKPOINT __attribute__((__annotate__("kerf.no_checkpoint"), __noinline__))
#define KERF_PURE __attribute__((__pure__))
#else
#define KERF_NO_CHECKPOINT
#define KERF_PURE
#endif

#ifdef __cplusplus
}
#endif

#endif
