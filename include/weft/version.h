/** @file
 * The version that a program was compiled against, and the one that it runs with. */
#ifndef WEFT_VERSION_H
#define WEFT_VERSION_H

#include <weft/common.h>

/** Rises when the interface changes incompatibly. While it is 0, the minor number does that. */
#define WEFT_VERSION_MAJOR 0
/** Rises when the interface grows. */
#define WEFT_VERSION_MINOR 2
/** Rises with fixes alone. */
#define WEFT_VERSION_PATCH 0

/** Makes one number of a version, for comparing: `WEFT_VERSION >= WEFT_VERSION_OF(0, 1, 0)`. */
#define WEFT_VERSION_OF(major, minor, patch) ((major) << 16 | (minor) << 8 | (patch))
/** The version of these headers, as one number. */
#define WEFT_VERSION WEFT_VERSION_OF(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH)

WEFT_BEGIN_

/** The version of the library in use, in the form of #WEFT_VERSION. **Any thread.** */
WEFT_API unsigned weft_version(void);

/** The version of the library in use as text, such as "0.2.0". **Any thread.** */
WEFT_API const char *weft_version_string(void);

WEFT_END_

#endif
