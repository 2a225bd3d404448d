/* armci.h has the armci_msg_ family too. */
#include "armci.h"
