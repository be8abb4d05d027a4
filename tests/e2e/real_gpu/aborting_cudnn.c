#include <stdlib.h>

size_t cudnnGetVersion(void) { abort(); }
