/* Marks for kerf's passes and simulator. Any C or C++ compiler accepts this file.
 *
 * kerf finds it by itself; for another compiler, add the output of `kerf runtime --cflags`. */

#ifndef KERF_H
#define KERF_H

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
}
#endif

#endif
