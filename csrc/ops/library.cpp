#include "ops/library.h"

TORCH_LIBRARY(nagsample, library) {
    nagsample::define_voxel_operators(library);
    nagsample::define_group_operators(library);
    nagsample::define_sample_operators(library);
    nagsample::define_neighbors_operators(library);
    nagsample::define_geometry_operators(library);
    nagsample::define_shape_operators(library);
    nagsample::define_partition_operators(library);
    nagsample::define_memory_operators(library);
    nagsample::define_graph_operators(library);
    nagsample::define_select_operators(library);
}
