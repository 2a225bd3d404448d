/* armci.h has the PARMCI_ names too. */
#include "armci.h"
