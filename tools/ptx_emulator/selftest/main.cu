// The self-test of the instructions and the runtime: main all | race-free | list-faults | FAULT
#include "atomics.cu"
#include "blocks.cu"
#include "costs.cu"
#include "faults.cu"
#include "scalars.cu"
#include "sorts.cu"
#include "warps.cu"

int main(int, char **arguments) {
    std::string task = arguments[1];
    if (task == "list-faults") {
        for (const auto &fault : kFaults) puts(fault.first.c_str());
        return 0;
    }
    if (task != "all" && task != "race-free") return commit_fault(arguments[1]), 0;
    test_warps();
    test_meetings();
    test_large_blocks();
    test_grid_constants();
    test_sorts();
    if (task == "all") {
        test_integers();
        test_floats();
        test_atomics();
        test_blocks();
        test_costs();
    }
    printf("%s: %d checks, %d failed\n", arguments[1], checks, failures);
    return failures != 0;
}
