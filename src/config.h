#ifndef WEFT_CONFIG_H
#define WEFT_CONFIG_H

#include <weft/runtime.h>

/* Checks `given`, which may be NULL, and fills in the rest from the environment and the host.
 * `lone_worker` tells whether exactly one worker was asked for. Returns 0, or -EINVAL with a log
 * line that names the setting. */
int weft__config_resolve(const weft_config *given, weft_config *out, bool *lone_worker);

#endif
