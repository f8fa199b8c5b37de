// A sort and a sum, by Thrust and so by CUB.
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

int main() try {
    thrust::device_vector<long> values(100000);
    thrust::sequence(values.rbegin(), values.rend());
    thrust::sort(values.begin(), values.end());
    bool is_right = values[77] == 77 && thrust::reduce(values.begin(), values.end()) == 4999950000;
    puts(is_right ? "right" : "wrong");
} catch (const std::exception &error) {
    return printf("error %s\n", error.what()), 1;
}
