#include "cpu/segment/graph_mlp.h"

typedef float ns_real;

#include "cpu/segment/backward.h"

const ns_mlp_passes ns_mlp_of_floats = {forward, backward};
