#include "indexing.h"

#define WITH_INTEGERS
#define TEMPLATE "indexing_loops.h"
#include "each_dtype.h"

const IndexingTable FOR_ISA(indexing) = {EACH_DTYPE};
