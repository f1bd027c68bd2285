#include <weft/version.h>

#define TEXT_OF(major, minor, patch) #major "." #minor "." #patch
#define EXPANDED_TEXT_OF(major, minor, patch) TEXT_OF(major, minor, patch)

unsigned weft_version(void) {
    return WEFT_VERSION;
}

const char *weft_version_string(void) {
    return EXPANDED_TEXT_OF(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
}
