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
